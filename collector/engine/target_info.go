package engine

import (
	"cmp"
	"slices"
	"strings"

	"servescope/collector/fleet"
	"servescope/collector/internal/role"
)

// modelsNamed is how many of a page's models make its name.
const modelsNamed = 3

// targetInfo is what a page's labels say about its endpoint. A label on one series holds for the whole page.
type targetInfo struct {
	role  fleet.Role
	model string
	// allModels is set if model lacks some.
	allModels []string
	workers   []string
	dynamo    bool
	// namespace names a Dynamo deployment.
	namespace string
	// backend marks a Dynamo "backend" worker. It decodes, and also prefills unless other workers do that.
	backend bool
}

func targetInfoOf(d *scrapeDelta, a *adapter) targetInfo {
	if a.backends != nil {
		return targetInfo{role: fleet.RoleRouter} // its model labels are whatever clients have asked for
	}
	components := d.labelValues("dynamo_component")
	info := targetInfo{
		role:    cmp.Or(roleAmong(d.labelValues("disaggregation_mode")), roleAmong(d.labelValues("engine_type")), roleAmong(components)),
		workers: d.distinct(func(_ metric, id *seriesID) string { return id.worker }),
		dynamo:  len(components) > 0 || d.hasPrefix(dynamoComponentPrefix),
		backend: slices.Contains(components, "backend"),
	}
	if a == dynamoFrontend || a == dynamoRouter {
		info = targetInfo{role: fleet.RoleRouter}
	}
	// The model label is preferred, because a Dynamo frontend and all its workers share it.
	models := d.distinct(func(m metric, id *seriesID) string {
		if m.name == "trtllm_model_config_info" {
			return "" // here it is the path of the weights
		}
		return id.labels.Get("model")
	})
	if len(models) == 0 {
		models = d.labelValues("model_name")
	}
	// The name has no count, so that it stays the same while adapters come and go.
	if info.model = strings.Join(models[:min(len(models), modelsNamed)], ", "); len(models) > modelsNamed {
		info.model, info.allModels = info.model+" and others", models
	}
	if namespaces := d.labelValues("dynamo_namespace"); len(namespaces) > 0 {
		info.namespace = strings.ReplaceAll(namespaces[0], "-", "_") // a single page may have both spellings
	}
	return info
}

// roleAmong returns the Role that the first known word names.
func roleAmong(words []string) fleet.Role {
	for _, word := range words {
		if named, ok := role.Named[word]; ok {
			return named
		}
	}
	return ""
}
