package proxytrace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"servescope/collector/trace"
)

func TestFollowerLosesNoLine(t *testing.T) {
	line := func(rid int) string {
		return fmt.Sprintf("INFO:proxy.queue:[Timing] rid=%d instance=rack 1/a injection_mode=text timeline(proxy_enqueue/kv_ack_start/ready_enqueue)"+
			"=1700000000000/None/1700000000005 actual(total/know_prepare/ready_queue/vllm_internal)=20/5/3/12 ms\n", rid)
	}
	path := filepath.Join(t.TempDir(), "proxy.log")
	var got string
	var full error
	f := NewFollower(path, func(_ context.Context, rows []*trace.Row) error {
		for _, row := range rows {
			if v := row.Visits[0]; full == nil && v.Instance == "rack 1/a" && v.TTFTms == trace.Number("20") {
				got += row.Name[len("rid "):]
			}
		}
		return full
	})
	write := func(path, text string, mode int) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o600)
		if err == nil {
			_, err = file.WriteString(text)
		}
		if err := errors.Join(err, file.Close()); err != nil {
			t.Fatal(err)
		}
		if err := f.poll(t.Context()); !errors.Is(err, full) {
			t.Fatal(err)
		}
	}
	write(path, line(1)+"noise\n"+line(2)[:50], os.O_APPEND)
	write(path, line(2)[50:], os.O_APPEND)
	if err := os.Rename(path, path+".1"); err != nil {
		t.Fatal(err)
	}
	write(path, line(3), os.O_APPEND)
	write(path+".1", line(4), os.O_APPEND)
	write(path, line(5)+line(6), os.O_TRUNC)
	full = errors.New("disk full")
	write(path, line(7), os.O_APPEND)
	full = nil
	write(path, "", os.O_APPEND)
	if got != "1234567" || f.Status().Requests != 7 {
		t.Errorf("got requests %s, %+v", got, f.Status())
	}
}
