package run

// Deprecated: Use [PromptSource].
type Source = PromptSource

// Deprecated: This is the first release's value. Info.Version has that of each run.
const Version = 1

// Deprecated: Use [NewComparison], which also estimates noise.
func Compare(runs []Info) []Row {
	withoutData := make([]*Run, len(runs))
	for i, in := range runs {
		withoutData[i] = &Run{Info: in}
	}
	return NewComparison(withoutData).Rows
}
