// Package extender is a kube-scheduler extender that steers Pods to the nodes
// where they cost the least energy, in the order of eco.Offer.Compare.
//
// It only scores. The scheduler's own filters still decide where a Pod fits, so
// a stale or absent extender can waste energy but cannot overbook a node.
package extender

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/tenure/tenure/sched/eco"
)

// DefaultLabel is the node label that names a host class.
const DefaultLabel = "tenure/host-class"

// maxRequestBytes holds the Node objects of the largest supported cluster.
const maxRequestBytes = 128 << 20

// Options tune New.
type Options struct {
	// Label replaces DefaultLabel.
	Label string
	// BusyMilliCPU returns the CPU that a node's Pods request; see WatchPods.
	// Without it every node counts as empty, and nodes of a class fill in order of name.
	BusyMilliCPU func(node string) int64
	Logger       *slog.Logger
}

type extender struct {
	classes map[string]*eco.Class
	opts    Options
}

// New returns a handler for POST /prioritize and GET /healthz. Nodes name their
// class in a label; one that names none of classes gets the lowest score.
func New(classes []*eco.Class, opts Options) (http.Handler, error) {
	if len(classes) == 0 || slices.Contains(classes, nil) {
		return nil, fmt.Errorf("%w: an extender needs host classes", eco.ErrInvalid)
	}
	opts.Label, opts.Logger = cmp.Or(opts.Label, DefaultLabel), cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.BusyMilliCPU == nil {
		opts.BusyMilliCPU = func(string) int64 { return 0 }
	}
	e := &extender{map[string]*eco.Class{}, opts}
	for _, class := range classes {
		if other := e.classes[class.Name()]; other != nil && !reflect.DeepEqual(other, class) {
			return nil, fmt.Errorf("%w: two different classes are called %q", eco.ErrInvalid, class.Name())
		}
		e.classes[class.Name()] = class
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /prioritize", e.prioritize)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	return mux, nil
}

func (e *extender) prioritize(w http.ResponseWriter, r *http.Request) {
	var args extenderv1.ExtenderArgs
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&args)
	if err == nil && (args.Pod == nil || args.Nodes == nil) {
		err = errors.New("the request needs a Pod and whole Nodes; set nodeCacheCapable: false")
	}
	if err != nil {
		status := http.StatusBadRequest
		if errors.As(err, new(*http.MaxBytesError)) {
			status = http.StatusRequestEntityTooLarge
		}
		e.opts.Logger.Warn("bad request", "error", err)
		http.Error(w, err.Error(), status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(e.score(args.Pod, args.Nodes.Items)); err != nil {
		e.opts.Logger.Warn("sending scores", "error", err)
	}
}

// score gives the best node the top score and each next one a point less, down
// to 1. No two share the top, or a burst of Pods would wake several equal nodes.
func (e *extender) score(pod *corev1.Pod, nodes []corev1.Node) extenderv1.HostPriorityList {
	scores := extenderv1.HostPriorityList{}
	var offers []eco.Offer
	milliCPU := requestedMilliCPU(pod)
	for i := range nodes {
		if offer, ok := e.offer(&nodes[i], milliCPU); ok {
			offers = append(offers, offer)
		} else {
			scores = append(scores, extenderv1.HostPriority{Host: nodes[i].Name, Score: extenderv1.MinExtenderPriority})
		}
	}
	slices.SortFunc(offers, func(a, b eco.Offer) int { return cmp.Or(a.Compare(b), cmp.Compare(a.Host, b.Host)) })
	for rank, offer := range offers {
		scores = append(scores, extenderv1.HostPriority{Host: offer.Host, Score: max(extenderv1.MaxExtenderPriority-int64(rank), 1)})
	}
	if len(offers) > 0 {
		e.opts.Logger.Debug("scored", "pod", pod.Namespace+"/"+pod.Name, "best", offers[0].Host, "added_watts", offers[0].AddedWatts)
	} else if len(nodes) > 0 {
		e.opts.Logger.Warn("no node with room names a known class", "pod", pod.Namespace+"/"+pod.Name, "label", e.opts.Label)
	}
	return scores
}

func (e *extender) offer(node *corev1.Node, milliCPU int64) (eco.Offer, bool) {
	class := e.classes[node.Labels[e.opts.Label]]
	if class == nil {
		return eco.Offer{}, false
	}
	busy := e.opts.BusyMilliCPU(node.Name)
	offer := class.Offer(busy, milliCPU)
	offer.Host = node.Name
	if allocatable := node.Status.Allocatable.Cpu().MilliValue(); allocatable > 0 {
		offer.SpareMilliCPU = allocatable - busy - milliCPU
	}
	return offer, offer.SpareMilliCPU >= 0
}

func requestedMilliCPU(pod *corev1.Pod) int64 {
	requests := resource.PodRequests(pod, resource.PodResourcesOptions{})
	return requests.Cpu().MilliValue()
}
