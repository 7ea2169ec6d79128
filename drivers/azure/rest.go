package azure

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/tenure/tenure/drivers/internal/cloud"
)

// pacing holds every attempt, the SDK's retries included, to Resource Manager's token buckets.
type pacing struct{ reads, vmLists, writes, deletes cloud.Pacer }

func newPacing(scale float64) pacing {
	return pacing{
		reads: cloud.NewPacer(250, 25, scale), vmLists: cloud.NewPacer(100, 5, scale),
		writes: cloud.NewPacer(200, 8, scale), deletes: cloud.NewPacer(200, 8, scale),
	}
}

func (p pacing) Do(request *policy.Request) (*http.Response, error) {
	raw := request.Raw()
	pacer := cmp.Or(map[string]cloud.Pacer{http.MethodPut: p.writes, http.MethodDelete: p.deletes}[raw.Method], p.reads)
	err := pacer.Wait(raw.Context())
	if err == nil && strings.HasSuffix(raw.URL.Path, "/virtualMachines") {
		err = p.vmLists.Wait(raw.Context())
	}
	if err != nil {
		return nil, err
	}
	return request.Next()
}

func (p *Provider) managerURL(path string, query url.Values) string {
	return strings.TrimSuffix(p.manager.Endpoint, "/") + (&url.URL{Path: path}).EscapedPath() + "?" + encode(query)
}

// encode avoids "+", which not every Azure API reads as a space.
func encode(query url.Values) string { return strings.ReplaceAll(query.Encode(), "+", "%20") }

// call gets JSON, or posts the body if there is one.
func call[Reply any](ctx context.Context, pipeline runtime.Pipeline, address string, body *graphQuery) (reply Reply, err error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := runtime.NewRequest(ctx, method, address)
	if err == nil && body != nil {
		err = runtime.MarshalAsJSON(request, body)
	}
	if err != nil {
		return reply, err
	}
	response, err := pipeline.Do(request)
	if err != nil {
		return reply, err
	}
	if response.StatusCode != http.StatusOK {
		return reply, classify(runtime.NewResponseError(response))
	}
	err = runtime.UnmarshalAsJSON(response, &reply)
	return reply, err
}

// list gets all pages of a Resource Manager collection.
func list[Item any](ctx context.Context, pipeline runtime.Pipeline, address string) (items []Item, err error) {
	for address != "" {
		page, err := call[struct {
			Value    []Item
			NextLink string
		}](ctx, pipeline, address, nil)
		if err != nil {
			return nil, err
		}
		items, address = append(items, page.Value...), page.NextLink
	}
	return items, nil
}

func eachPage[Page any](ctx context.Context, pages *runtime.Pager[Page], visit func(Page)) error {
	for pages.More() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return classify(err)
		}
		visit(page)
	}
	return nil
}
