package fleet

import (
	"cmp"
	"slices"
	"strings"
)

type placedPool struct {
	Pool
	target *Target
}

// namedPools lists the targets' engines by role, rank and worker, each under the shortest name
// that tells it from the others: "0", "prefill 0" or "prefill 0 (500e)".
func namedPools(targets []*Target) []Pool {
	var placed []placedPool
	rolesDiffer := false
	for _, t := range targets {
		for _, pool := range t.Pools {
			placed = append(placed, placedPool{pool, t})
			rolesDiffer = rolesDiffer || t.servingRole() != placed[0].target.servingRole()
		}
	}
	roles := Roles()
	slices.SortStableFunc(placed, func(a, b placedPool) int {
		return cmp.Or(
			slices.Index(roles, a.target.servingRole())-slices.Index(roles, b.target.servingRole()),
			CompareRanks(a.Rank, b.Rank),
			cmp.Compare(a.WorkerID, b.WorkerID),
		)
	})

	pools := make([]Pool, len(placed))
	for i, p := range placed {
		pools[i] = p.Pool
		pools[i].Name = p.name(rolesDiffer, "")
	}
	for _, tag := range []func(placedPool) string{
		func(p placedPool) string { return cmp.Or(lastRunes(p.WorkerID, 4), p.target.HostPort) },
		func(p placedPool) string { return p.target.HostPort },
		func(p placedPool) string { return strings.TrimSpace(p.target.URL + " " + p.WorkerID) },
	} {
		uses := make(map[string]int, len(pools))
		for _, pool := range pools {
			uses[pool.Name]++
		}
		for i, p := range placed {
			if uses[pools[i].Name] > 1 {
				pools[i].Name = p.name(rolesDiffer, tag(p))
			}
		}
	}
	return pools
}

func (p placedPool) name(withRole bool, tag string) string {
	name := cmp.Or(p.Rank, "0")
	if withRole {
		name = strings.TrimSpace(string(p.target.servingRole()) + " " + p.Rank)
	}
	if tag != "" {
		name += " (" + tag + ")"
	}
	return name
}

func (t *Target) servingRole() Role { return cmp.Or(t.Role, RoleBoth) }

// CompareRanks orders ranks as numbers, so that "2" comes before "10".
func CompareRanks(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }

func lastRunes(text string, n int) string {
	runes := []rune(text)
	return string(runes[max(0, len(runes)-n):])
}
