package compose

import (
	"slices"
)

// written is what compose-go's typed model forgets about a service: which keys it has at all.
type written struct {
	keys []string
	// restarts lists the dependencies that have the key restart.
	restarts []string
}

// writtenKeys reads compose-go's untyped model, in which extends and include are applied.
func writtenKeys(model map[string]any) map[string]written {
	all := map[string]written{}
	for name, body := range mapping(model["services"]) {
		var w written
		service := mapping(body)
		for key, value := range service {
			networks := mapping(value)
			switch {
			case key == "networks" && len(networks) == 1 && hasKey(networks, "default") && networks["default"] == nil:
				// compose-go adds this to every service.
			case key == "deploy" || key == "healthcheck":
				w.keys = append(w.keys, innerKeys(key, value)...)
			default:
				w.keys = append(w.keys, key)
			}
		}
		slices.Sort(w.keys)
		for provider, dependency := range mapping(service["depends_on"]) {
			if hasKey(mapping(dependency), "restart") {
				w.restarts = append(w.restarts, provider)
			}
		}
		all[name] = w
	}
	return all
}

func innerKeys(path string, value any) (keys []string) {
	inner := mapping(value)
	for key := range inner {
		if key == "restart_policy" {
			keys = append(keys, innerKeys(path+"."+key, inner[key])...)
		} else {
			keys = append(keys, path+"."+key)
		}
	}
	return keys
}

func mapping(value any) map[string]any {
	m, _ := value.(map[string]any)
	return m
}

func hasKey(m map[string]any, key string) bool {
	_, has := m[key]
	return has
}
