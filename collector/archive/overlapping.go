package archive

import (
	"context"
	"database/sql"
	"time"
)

// FindingsDuring returns the worst of the findings that were listed at any time in a Period, and how many
// there are. The LastSeen of one that has not ended is zero.
func (a *Archive) FindingsDuring(ctx context.Context, p Period, limit int) (records []FindingRecord, total int, err error) {
	const matching = ` FROM findings WHERE raised_ms <= ?2 AND (last_seen_ms IS NULL OR last_seen_ms >= ?1)`
	from, to := p.From.UnixMilli(), p.To.UnixMilli()
	if err := a.db.QueryRowContext(ctx, `SELECT count(*)`+matching, from, to).Scan(&total); err != nil {
		return nil, 0, err
	}
	records, err = collect(ctx, a.db, func(rows *sql.Rows) (FindingRecord, error) {
		record, err := scanFinding(rows)
		if record.LastSeen.UnixMilli() == 0 {
			record.LastSeen = time.Time{}
		}
		return record, err
	}, `SELECT raised_ms, coalesce(last_seen_ms, 0), interrupted, peak_ms, record`+matching+` ORDER BY severity DESC, raised_ms LIMIT ?3`, from, to, limit)
	return records, total, err
}
