package extender_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/extender"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func class(name string, idle, full float64) *eco.Class {
	return must(eco.NewClass(name, eco.Resources{MilliCPU: 8000}, eco.PState{Speed: 1, Watts: []float64{idle, full}}))
}

var classes = []*eco.Class{class("old", 100, 200), class("new", 20, 40)}

func node(name, class string) corev1.Node {
	room := corev1.ResourceList{"cpu": resource.MustParse("8"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("100")}
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{extender.DefaultLabel: class}},
		Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
	}
}

func containers(cpu string) []corev1.Container {
	return []corev1.Container{{Name: "c" + cpu, Image: "none", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}}}}
}

func post(handler http.Handler, body []byte) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/prioritize", bytes.NewReader(body)))
	return response
}

func Example() {
	handler := must(extender.New(classes, extender.Options{}))
	// A real program passes the handler to http.ListenAndServe; kube-scheduler sends it this.
	response := post(handler, []byte(`{"Pod": {}, "Nodes": {"items": [
		{"metadata": {"name": "a", "labels": {"tenure/host-class": "old"}}},
		{"metadata": {"name": "b", "labels": {"tenure/host-class": "new"}}}]}}`))
	fmt.Print(response.Body)
	// Output: [{"Host":"b","Score":10},{"Host":"a","Score":9}]
}

func TestScores(t *testing.T) {
	busy := map[string]int64{"old-busy": 4000, "new-light": 1000, "new-tight": 5000, "new-full": 6000}
	handler := must(extender.New(classes, extender.Options{BusyMilliCPU: func(node string) int64 { return busy[node] }}))
	nodes := &corev1.NodeList{}
	for _, name := range []string{"old-busy", "new-empty2", "new-empty1", "new-light", "new-tight", "new-full", "unknown-class"} {
		class, _, _ := strings.Cut(name, "-")
		nodes.Items = append(nodes.Items, node(name, class))
	}
	// The init container's 3 CPUs are what counts.
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: containers("1"), InitContainers: containers("3")}}
	var scores extenderv1.HostPriorityList
	require.NoError(t, json.NewDecoder(post(handler, must(json.Marshal(extenderv1.ExtenderArgs{Pod: pod, Nodes: nodes}))).Body).Decode(&scores))
	got := map[string]int64{}
	for _, s := range scores {
		got[s.Host] = s.Score
	}
	require.Equal(t, map[string]int64{"new-tight": 10, "new-light": 9, "new-empty1": 8, "new-empty2": 7, "old-busy": 6, "new-full": 0, "unknown-class": 0}, got)
}

func TestBadRequestsAndClasses(t *testing.T) {
	handler := must(extender.New(classes, extender.Options{}))
	for body, want := range map[string]string{"{": "EOF", `{"Pod":{},"NodeNames":["a"]}`: "nodeCacheCapable", strings.Repeat("[", 1e6): "depth"} {
		response := post(handler, []byte(body))
		require.Equal(t, http.StatusBadRequest, response.Code)
		require.Contains(t, response.Body.String(), want)
	}
	_, err := extender.New([]*eco.Class{class("twin", 1, 2), class("twin", 1, 3)}, extender.Options{})
	require.ErrorIs(t, err, eco.ErrInvalid)
}
