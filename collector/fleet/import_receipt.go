package fleet

// ImportReceipt describes one run or trace that an import stored.
type ImportReceipt struct {
	// Page is the path of its page, such as /traces/ID. The parent path lists all of its kind.
	Page string
	// Summary is a line for people.
	Summary string
	// KnownAs is the name under which it had been imported before, if it had.
	KnownAs string
	// Report returns the JSON line for scripts, given the page's URL.
	Report func(url string) any
}
