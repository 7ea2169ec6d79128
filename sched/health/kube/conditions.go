package kube

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/sched/health"
)

// Anybody may add a type of condition, and only its name says whether true is good or bad.
// Types that match neither, such as EtcdIsVoter or SysctlChanged, are not about health.
var (
	// The kubelet's Ready, and the likes of KernelReady and StorageReady.
	goodIfTrue = regexp.MustCompile(`(Ready|Healthy)$`)
	// The kubelet's pressures, and the node problem detector's conditions.
	badIfTrue = regexp.MustCompile(`Pressure|Unavailable|Unhealthy|NotReady|Problem|Deadlock|Read[oO]nly|Corrupt|^Frequent|Error|Fail|Fault|Shutdown|(Event|Reboot|Redeploy|Terminate|Preempt)Scheduled`)
)

func assess(conditions []corev1.NodeCondition, problems []string) health.Risk {
	var snapshot health.Snapshot
	for _, c := range conditions {
		state := string(c.Status)
		if why := cmp.Or(c.Message, c.Reason); why != "" {
			state += " (" + why + ")"
		}
		snapshot.Sensors = append(snapshot.Sensors, health.Sensor{Name: string(c.Type), State: state, Level: levelOf(c, problems)})
	}
	return health.Assess(health.Node{Snapshots: []health.Snapshot{snapshot}}, time.Time{}, health.Options{})
}

func levelOf(c corev1.NodeCondition, problems []string) health.Level {
	kind := string(c.Type)
	isBad := slices.Contains(problems, kind) || badIfTrue.MatchString(kind)
	switch {
	case c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue: // unknown if the kubelet has fallen silent
		return health.Critical
	case isBad && c.Status == corev1.ConditionTrue, !isBad && goodIfTrue.MatchString(kind) && c.Status == corev1.ConditionFalse:
		return health.Warning
	}
	return health.OK
}
