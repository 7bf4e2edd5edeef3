package expand

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
)

// An Encoder gives texts their weights. It is safe for concurrent use.
type Encoder struct {
	parts       Parts
	queryRecipe Recipe
	queryHash   string
	queue       *queue
	cache       cache
	log         *slog.Logger
	closed      chan struct{}
	close       func() error

	texts, windows, cacheHits, cut atomic.Int64
}

// Stats counts an Encoder's work since it was made.
type Stats struct {
	Texts     int64 // texts that went through the model
	Windows   int64 // the windows of those texts
	CacheHits int64
	Cut       int64 // texts longer than their recipe's MaxWindows
}

// WorkerCount returns Workers, or for zero the number of cores that the process may use.
func (o Options) WorkerCount() int {
	if o.Workers > 0 {
		return o.Workers
	}
	return cores
}

// cores is read before a program can raise GOMAXPROCS, while it still shows the container's CPU limit.
var cores = runtime.GOMAXPROCS(0)

// Logger returns Log, or for nil a logger that discards.
func (o Options) Logger() *slog.Logger {
	return cmp.Or(o.Log, slog.New(slog.DiscardHandler))
}

// New starts an Encoder, which then owns the model. Of the options it reads Workers, CacheBytes and Log.
func New(parts Parts, o Options) (*Encoder, error) {
	if err := parts.Recipe.check(parts.Recipe); err != nil {
		return nil, err
	}
	parts.Info.Workers, parts.Info.Vocabulary = o.WorkerCount(), len(parts.Tokens)
	e := &Encoder{
		parts:       parts,
		queryRecipe: parts.Recipe,
		queue:       newQueue(parts.Model, parts.BatchTokens, parts.Info.Workers),
		cache:       newCache(o.CacheBytes),
		log:         o.Logger(),
		closed:      make(chan struct{}),
	}
	e.queryRecipe.Prune, e.queryRecipe.MaxWindows = 0, queryWindows
	e.queryHash = e.queryRecipe.Hash()
	e.close = sync.OnceValue(func() error {
		close(e.closed)
		e.queue.close()
		return parts.Model.Close()
	})
	return e, nil
}

// Info describes the model.
func (e *Encoder) Info() Info { return e.parts.Info }

// Recipe returns the model's default recipe.
func (e *Encoder) Recipe() Recipe { return e.parts.Recipe }

// Stats returns the counters.
func (e *Encoder) Stats() Stats {
	return Stats{Texts: e.texts.Load(), Windows: e.windows.Load(), CacheHits: e.cacheHits.Load(), Cut: e.cut.Load()}
}

// Close waits for the windows that are running and frees the model. Waiting callers get ErrClosed.
func (e *Encoder) Close() error { return e.close() }

// split returns a text's windows, and whether some of it lies beyond them.
func (e *Encoder) split(r Recipe, text string) (windows [][]int32, cut bool) {
	if strings.TrimSpace(text) == "" {
		return nil, false
	}
	read := text[:min(len(text), r.capacity()*bytesPerToken)]
	ids := e.parts.Tokenizer.Tokenize(read, r.capacity())
	return r.windows(ids[:min(len(ids), r.capacity())], e.parts.First, e.parts.Last), len(ids) > r.capacity() || len(read) < len(text)
}

// vector merges windows by maximum, and then scales the weights down to the length of the longest window's vector.
// Without that, a long text would outrank better short ones just by having more terms.
func (e *Encoder) vector(r Recipe, windows [][]Logit) Vector {
	var merged []Logit
	for _, logits := range windows {
		merged = mergeLogits(merged, logits)
	}
	v := e.weigh(r, merged)
	if len(windows) > 1 && len(v) > 0 {
		longest := 0.0
		for _, logits := range windows {
			longest = max(longest, e.weigh(r, logits).length())
		}
		scale := float32(longest / v.length())
		for i := range v {
			v[i].Weight *= scale
		}
	}
	v.sort()
	return v
}

// weigh applies the recipe's shifts and activation, and leaves the terms in order of id.
func (e *Encoder) weigh(r Recipe, logits []Logit) Vector {
	v := make(Vector, 0, len(logits))
	for _, l := range logits {
		if w := r.Weight(r.shifted(l)); w > 0 && int(l.ID) < len(e.parts.Tokens) && e.parts.Tokens[l.ID] != "" {
			v = append(v, Term{ID: l.ID, Token: e.parts.Tokens[l.ID], Weight: w})
		}
	}
	return v
}

func (e *Encoder) cached(key cacheKey) (Vector, bool) {
	v, ok := e.cache.get(key)
	if ok {
		e.cacheHits.Add(1)
	}
	return v, ok
}

// inferred records a text that went through the model.
func (e *Encoder) inferred(key cacheKey, v Vector, windows int) {
	e.cache.put(key, v)
	e.texts.Add(1)
	e.windows.Add(int64(windows))
}

// reportCut counts every cut text, and logs the 1st, 2nd, 4th and so on.
func (e *Encoder) reportCut(r Recipe, bytes int) {
	if n := e.cut.Add(1); n&(n-1) == 0 {
		e.log.Warn("a text is longer than the window limit, so its end adds no weights",
			"bytes", bytes, "max_windows", r.MaxWindows, "tokens_read", r.capacity(), "texts_cut", n)
	}
}

// Encoders are the models that a process has loaded.
type Encoders []*Encoder

// For returns the encoder of the model that made a recipe.
func (s Encoders) For(r Recipe) (*Encoder, error) {
	loaded := make([]string, len(s))
	for i, e := range s {
		if e.parts.Recipe.Model == r.Model {
			return e, nil
		}
		loaded[i] = fmt.Sprintf("%s, hash %s", e.parts.Info.Name, e.parts.Recipe.Model)
	}
	return nil, fmt.Errorf("the model with hash %s is not loaded (loaded: %s): add it to SPLADECAR_MODEL",
		r.Model, cmp.Or(strings.Join(loaded, "; "), "none"))
}
