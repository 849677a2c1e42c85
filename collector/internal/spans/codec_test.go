package spans

import (
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"testing"

	"servescope/collector/trace"
)

var examplePieces = []trace.Piece{
	{
		TraceID: "t", Service: "vllm", Instance: "a", Side: trace.Decode, Clues: []string{"request é"},
		Span: trace.Span{
			ID: "1", Parent: "0", Name: "call", Error: "no", Kind: trace.Open, Start: 1_700_000_000e9, End: 1_699_999_999e9,
			Attrs: trace.Attrs{{Key: "gen_ai.a", Value: "1"}, {Key: "gen_ai.bc", Value: ""}, {Key: "g", Value: "\xff"}},
		},
		Events: []trace.Span{{Parent: "1", Name: "retract", Kind: trace.Instant, Start: 5, End: 5}},
	},
	{TraceID: "t", Instance: "a", Step: true, Span: trace.Span{ID: "1-loop", Parent: "1", Start: 7, End: 9, Folded: 300}},
}

// storedRecord is examplePieces as they are on users' disks. It never changes.
const storedRecord = "0102013101300463616c6c026e6f01008080d0e2c6bfce972fffa7d6b90703000867656e5f61692e6101310702626300010001ff0101740104766c6c" +
	"6d010161014400010a7265717565737420c3a9010001310772657472616374000200f5ffcfe2c6bfce972f000006312d6c6f6f700131000000ac02f1ffcfe2c6bfce972f04000001000000010000"

func TestARecordReadsBackAndKeepsItsFormat(t *testing.T) {
	record := Append(nil, examplePieces)
	if got := hex.EncodeToString(record); got != storedRecord {
		t.Errorf("the format has changed to %s", got)
	}
	got, err := Decode(Append(record, examplePieces))
	if want := slices.Concat(examplePieces, examplePieces); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for length := 2; length < len(record); length++ {
		if _, err := Decode(record[:length]); !errors.Is(err, ErrRecord) {
			t.Errorf("cut at %d bytes: %v", length, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Append(nil, examplePieces))
	f.Fuzz(func(t *testing.T, record []byte) {
		if pieces, err := Decode(record); err == nil {
			if again, err := Decode(Append(nil, pieces)); err != nil || len(again) != len(pieces) {
				t.Errorf("%d pieces read back as %d: %v", len(pieces), len(again), err)
			}
		}
	})
}
