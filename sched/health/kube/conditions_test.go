package kube

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/sched/health"
)

func TestConditions(t *testing.T) {
	for want, conditions := range map[health.Level]string{
		health.OK:       "Ready=True DiskPressure=False MemoryPressure=Unknown EtcdIsVoter=True SysctlChanged=True KernelReady=True KubeletUnhealthy=False Ours=False",
		health.Warning:  "DiskPressure=True NetworkUnavailable=True KernelDeadlock=True ReadonlyFilesystem=True FrequentKubeletRestart=True KubeletUnhealthy=True StorageReady=False Ours=True",
		health.Critical: "Ready=False Ready=Unknown",
	} {
		for condition := range strings.FieldsSeq(conditions) {
			kind, status, _ := strings.Cut(condition, "=")
			risk := assess([]corev1.NodeCondition{{Type: corev1.NodeConditionType(kind), Status: corev1.ConditionStatus(status)}}, []string{"Ours"})
			require.Equal(t, want, risk.Level, condition)
		}
	}
	require.Equal(t, health.Unknown, assess(nil, nil).Level)
}
