package kube_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

// A fakeAPI keeps one namespace's Pods as kube-apiserver does: with graceful
// deletion, finalizers, evictions and paging.
type fakeAPI struct {
	kubeconfig string

	mu      sync.Mutex
	pods    map[string]*corev1.Pod
	version int
	// refuse, if set, answers every creation. loseReplies cuts off that many after they took effect.
	refuse      *apierrors.StatusError
	loseReplies int
	down        bool // nothing but creation is answered
}

var (
	podResource  = corev1.Resource("pods")
	errReplyLost = errors.New("reply lost")
)

func newFakeAPI(t testing.TB) *fakeAPI {
	f := &fakeAPI{pods: map[string]*corev1.Pod{}, kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	mux := http.NewServeMux()
	const pods = " /api/v1/namespaces/{namespace}/pods"
	mux.Handle("POST"+pods, f.handler(f.create))
	mux.Handle("GET"+pods, f.handler(f.list))
	for route, change := range map[string]func(*corev1.Pod, []byte) error{
		"GET" + pods + "/{name}":           func(*corev1.Pod, []byte) error { return nil },
		"DELETE" + pods + "/{name}":        deletePod,
		"PATCH" + pods + "/{name}":         patchPod,
		"PATCH" + pods + "/{name}/status":  patchPod,
		"POST" + pods + "/{name}/binding":  func(pod *corev1.Pod, _ []byte) error { pod.Spec.NodeName = "node"; return nil },
		"POST" + pods + "/{name}/eviction": evictPod,
	} {
		mux.Handle(route, f.handler(func(r *http.Request, body []byte) (runtime.Object, error) { return f.update(r, body, change) }))
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	const config = "current-context: c\ncontexts: [{name: c, context: {cluster: c, namespace: jobs}}]\nclusters: [{name: c, cluster: {server: %q}}]\n"
	require.NoError(t, os.WriteFile(f.kubeconfig, fmt.Appendf(nil, config, server.URL), 0o600))
	return f
}

func (f *fakeAPI) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeAPI) handler(serve func(*http.Request, []byte) (runtime.Object, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.mu.Lock()
		defer f.mu.Unlock()
		reply, err := serve(r, body)
		if f.down && r.Method != http.MethodPost {
			err = apierrors.NewServiceUnavailable("down")
		}
		w.Header().Set("Content-Type", "application/json")
		var refusal *apierrors.StatusError
		if errors.As(err, &refusal) {
			w.WriteHeader(int(refusal.ErrStatus.Code))
			reply = &refusal.ErrStatus
		} else if err != nil {
			panic(http.ErrAbortHandler)
		}
		_ = scheme.Codecs.LegacyCodec(corev1.SchemeGroupVersion).Encode(reply, w)
	}
}

func decode(body []byte, into runtime.Object) error {
	if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, into); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}

func (f *fakeAPI) create(r *http.Request, body []byte) (runtime.Object, error) {
	pod := new(corev1.Pod)
	switch err := decode(body, pod); {
	case err != nil:
		return nil, err
	case f.refuse != nil:
		return nil, f.refuse
	case f.pods[pod.Name] != nil:
		return nil, apierrors.NewAlreadyExists(podResource, pod.Name)
	}
	pod.CreationTimestamp, pod.Status.Phase = metav1.Now(), corev1.PodPending
	if r.URL.Query().Has("dryRun") {
		return pod, nil
	}
	f.store(pod)
	if f.loseReplies > 0 {
		f.loseReplies--
		return nil, errReplyLost
	}
	return pod, nil
}

// list gives two Pods a page, which a server may do whatever the limit.
func (f *fakeAPI) list(r *http.Request, _ []byte) (runtime.Object, error) {
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	page := new(corev1.PodList)
	for _, name := range slices.Sorted(maps.Keys(f.pods)) {
		if name <= r.URL.Query().Get("continue") || !selector.Matches(labels.Set(f.pods[name].Labels)) {
			continue
		}
		if page.Items = append(page.Items, *f.pods[name]); len(page.Items) == 2 && r.URL.Query().Has("limit") {
			page.Continue = name
			break
		}
	}
	return page, nil
}

func (f *fakeAPI) update(r *http.Request, body []byte, change func(*corev1.Pod, []byte) error) (runtime.Object, error) {
	pod := f.pods[r.PathValue("name")]
	if pod == nil {
		return nil, apierrors.NewNotFound(podResource, r.PathValue("name"))
	}
	err := change(pod, body)
	if r.Method != http.MethodGet {
		f.store(pod)
	}
	return pod, err
}

func (f *fakeAPI) store(pod *corev1.Pod) {
	f.version++
	f.pods[pod.Name], pod.ResourceVersion = pod, strconv.Itoa(f.version)
	if pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds == 0 && len(pod.Finalizers) == 0 {
		delete(f.pods, pod.Name)
	}
}

func deletePod(pod *corev1.Pod, body []byte) error {
	var opts metav1.DeleteOptions
	if err := decode(body, &opts); err != nil {
		return err
	}
	if want := opts.Preconditions; want != nil && want.ResourceVersion != nil && *want.ResourceVersion != pod.ResourceVersion {
		return apierrors.NewConflict(podResource, pod.Name, errors.New("changed"))
	}
	markDeleted(pod, opts.GracePeriodSeconds)
	return nil
}

func markDeleted(pod *corev1.Pod, asked *int64) {
	grace := *cmp.Or(asked, pod.Spec.TerminationGracePeriodSeconds, new(int64(30)))
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		grace = 0
	}
	if pod.DeletionTimestamp == nil || grace < *pod.DeletionGracePeriodSeconds {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(time.Now().Add(time.Duration(grace)*time.Second))), &grace
	}
}

func evictPod(pod *corev1.Pod, _ []byte) error {
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue})
	markDeleted(pod, nil)
	return nil
}

func patchPod(pod *corev1.Pod, patch []byte) error {
	text, _ := json.Marshal(pod)
	text, err := strategicpatch.StrategicMergePatch(text, patch, pod)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	*pod = corev1.Pod{}
	return json.Unmarshal(text, pod)
}
