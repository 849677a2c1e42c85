package bench

// The texts of run.Definitions. Tools that measure a figure alike must use the same one.
const (
	ToFirstText  = "the time to the first chunk that has text"
	ToFirstChunk = "the time to the first chunk, even an empty one"

	PerRequest         = "a request's time after its first token, divided by its further tokens"
	PerRequestWeighted = PerRequest + ", with longer replies counting for more"

	ChunkGap = "the time between two chunks, however many tokens they hold"
	TokenGap = "the time between two chunks, divided among the later one's tokens"

	ToLastChunk = "the time to the last chunk of the reply"
	ToStreamEnd = "the time to the end of the stream"

	ByClient = "counted by the client's tokenizer"
	ByServer = "counted by the server"
	ByEither = "counted by the server in recent versions of the tool, and by the client's tokenizer in older ones"

	RequestSpan    = "the time from the first request to the last reply"
	WallClock      = "the time that the tool took to send all requests and collect their replies"
	MeasuredWindow = "the measured window, without warmup and cooldown"

	Interpolated = "interpolated between the two nearest values"
	NearestRank  = "the next higher value"
)
