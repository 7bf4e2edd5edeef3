package expand

// A Term is one vocabulary entry with its weight.
type Term struct {
	ID     int32
	Token  string
	Weight float32
}

// A Vector holds a text's terms, heaviest first. Every weight is positive and no token repeats.
// Vectors may be shared through a cache, so callers must not change one.
type Vector []Term
