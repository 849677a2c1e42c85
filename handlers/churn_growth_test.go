package handlers_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"servescope/collector/source"
	"servescope/collector/trace/proxytrace"
)

// census counts the entries of the maps and slices that a value holds, by field. It leaves out other modules' types.
type census struct {
	entries map[string]int
	visited map[[2]any]bool
}

func entriesHeldBy(root any) map[string]int {
	c := census{map[string]int{}, map[[2]any]bool{}}
	c.add("", reflect.ValueOf(root))
	return c.entries
}

func (c census) add(field string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if key := [2]any{v.Pointer(), v.Type()}; !c.visited[key] {
			c.visited[key] = true
			c.add(field, v.Elem())
		}
	case reflect.Interface:
		c.add(field, v.Elem())
	case reflect.Struct:
		if t := v.Type(); strings.HasPrefix(t.PkgPath(), "servescope/collector") {
			for i := range v.NumField() {
				c.add(t.String()+"."+t.Field(i).Name, v.Field(i))
			}
		}
	case reflect.Map:
		c.entries[field] += v.Len()
		for _, value := range v.Seq2() {
			c.add(field, value)
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() != reflect.Uint8 {
			c.entries[field] += v.Len()
			for i := range v.Len() {
				c.add(field, v.Index(i))
			}
		}
	}
}

func TestTheLoopHoldsNothingForEachInstanceThatHasGone(t *testing.T) {
	t.Parallel()
	const atOnce, rounds = 10, 30
	c, engine := newConsole(t), newEngine(t, vllm("m", 0.5, 0, 1, 1))
	log := must(os.Create(filepath.Join(t.TempDir(), "proxy.log")))(t)
	defer log.Close()
	outcomes := proxytrace.NewLogSource(log.Name(), c.now)
	defer outcomes.Close()
	c.moreSources = []source.Source{outcomes}
	c.addWebhook()
	proxy := c.addProxy()
	c.listPods(engine, 0, 0)
	c.start()

	var next int
	churn := func() map[string]int {
		for range rounds {
			registered := pods(next, atOnce)
			for i := range registered {
				must(fmt.Fprintf(log, "[Queue] enqueue_prepare rid=%d instance=%s prepare_len=1\n", i, registered[i].ID))(t)
			}
			registered[0].Silent = time.Minute // which is a finding, and an alert
			proxy.Set(registered...)
			c.listPods(engine, next+atOnce, atOnce)
			next += 2 * atOnce
			c.advance(3 * time.Minute)
			c.step()
			c.advance(fireDelay)
			c.step()
		}
		return entriesHeldBy(c.loop)
	}
	before, after := churn(), churn()
	c.want("the Instances that are remembered", after["join.instanceRegistry.latest"], 2*(100+atOnce))
	for field, n := range after {
		if n-before[field] >= rounds/2 {
			t.Errorf("%s grew from %d to %d entries", field, before[field], n)
		}
	}
}
