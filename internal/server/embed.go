package server

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/cluster"
	"spladecar/internal/search"
	"spladecar/mappings"
)

// maxQueryTerms keeps a neural_sparse query, which has a clause for each term, under the engine's limit.
const maxQueryTerms = 512

// addModelRoutes makes the sidecar a model server, for the engines' ingest pipelines and for clients of TEI.
func (s *Server) addModelRoutes() {
	s.own("POST /_spladecar/embed", s.embed)
	s.own("POST /_spladecar/embed_query", s.embedQuery)
	s.own("POST /_spladecar/embed_sparse", s.embedSparse)
}

// An embedding is a request to a model route, with the model that it is for.
type embedding struct {
	texts   []string
	encoder *expand.Encoder
	recipe  expand.Recipe
}

// embed answers with each text's map as a document stores it, stamp and all.
func (s *Server) embed(w http.ResponseWriter, r *http.Request) error {
	e, err := s.readEmbedding(w, r)
	if err != nil {
		return err
	}
	vectors, err := e.encoder.Documents(r.Context(), e.recipe, e.texts)
	if err != nil {
		return err
	}
	maps, hash := make([]jsontext.Value, len(vectors)), e.recipe.Hash()
	for i, vector := range vectors {
		maps[i] = mappings.AppendMap(nil, vector, mappings.NewStamp(hash, e.texts[i]))
	}
	return writeJSON(w, maps)
}

// embedQuery answers with each text's query weights by stored key. They have no stamp, which would add to every score.
// A model without query weights of its own gives each token the weight 1: the engine's connector, which calls this
// route, has no credentials to count documents with.
func (s *Server) embedQuery(w http.ResponseWriter, r *http.Request) error {
	e, err := s.readEmbedding(w, r)
	if err != nil {
		return err
	}
	for _, text := range e.texts {
		if err := search.CheckText(text); err != nil {
			return err
		}
	}
	maps := make([]map[string]float32, len(e.texts))
	for i, text := range e.texts {
		terms, err := e.encoder.Query(r.Context(), text)
		if errors.Is(err, expand.ErrLongQuery) {
			return badRequest("%v", err)
		} else if err != nil {
			return err
		}
		maps[i] = make(map[string]float32, len(terms))
		for _, term := range terms[:min(len(terms), maxQueryTerms)] {
			maps[i][mappings.Key(term.Token)] = term.Weight
		}
	}
	return writeJSON(w, maps)
}

// A sparseValue is one weight in the reply of Hugging Face's Text Embeddings Inference.
type sparseValue struct {
	Index int32   `json:"index"`
	Value float32 `json:"value"`
}

// embedSparse answers as TEI does: by ascending token id, and unpruned unless an index is named.
func (s *Server) embedSparse(w http.ResponseWriter, r *http.Request) error {
	e, err := s.readEmbedding(w, r)
	if err != nil {
		return err
	}
	if !r.URL.Query().Has("index") {
		e.recipe.Prune = 0
	}
	vectors, err := e.encoder.Documents(r.Context(), e.recipe, e.texts)
	if err != nil {
		return err
	}
	values := make([][]sparseValue, len(vectors))
	for i, vector := range vectors {
		for _, term := range vector {
			values[i] = append(values[i], sparseValue{term.ID, term.Weight})
		}
		slices.SortFunc(values[i], func(a, b sparseValue) int { return cmp.Compare(a.Index, b.Index) })
	}
	return writeJSON(w, values)
}

// readEmbedding ignores TEI's options, such as truncate: a long text is encoded in windows.
func (s *Server) readEmbedding(w http.ResponseWriter, r *http.Request) (e embedding, err error) {
	var request struct {
		Inputs inputs `json:"inputs"`
	}
	if err := s.readJSON(w, r, &request); err != nil {
		return e, err
	}
	if e.texts = request.Inputs; e.texts == nil {
		return e, badRequest(`the body must hold "inputs": a text or a list of texts`)
	}
	if !r.URL.Query().Has("index") {
		e.encoder, e.recipe = s.encoders[0], s.encoders[0].Recipe()
		return e, nil
	}
	if e.recipe, err = s.recipeOf(r); err != nil {
		return e, err
	}
	if e.encoder, err = s.encoders.For(e.recipe); err != nil {
		return e, badRequest("%v", err)
	}
	return e, nil
}

// inputs are a text or a list of texts. They are counted as they are read, so that too many cost no memory.
type inputs []string

func (in *inputs) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '[' {
		*in = make(inputs, 1)
		return readInput(decoder, &(*in)[0])
	}
	_, err := decoder.ReadToken()
	for *in = (inputs{}); err == nil && decoder.PeekKind() != ']'; {
		if len(*in) == search.MaxTexts {
			return badRequest("a request may hold at most %d texts", search.MaxTexts)
		}
		*in = append(*in, "")
		err = readInput(decoder, &(*in)[len(*in)-1])
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	return err
}

func readInput(decoder *jsontext.Decoder, text *string) error {
	if decoder.PeekKind() != '"' {
		return badRequest(`"inputs" must be a text or a list of texts`)
	}
	return json.UnmarshalDecode(decoder, text)
}

// recipeOf returns the active recipe of the indices that ?index= names, or the one of theirs that ?recipe= names.
func (s *Server) recipeOf(r *http.Request) (expand.Recipe, error) {
	expression, hash := r.URL.Query().Get("index"), r.URL.Query().Get("recipe")
	// The engine's connector has only the token, whose holder can read the names of indices in the metrics anyway.
	if caller := s.caller(r); s.options.Token == "" || caller.HasCredentials() {
		if err := s.mayRead(r.Context(), caller, expression); err != nil {
			return expand.Recipe{}, err
		}
	}
	indices, err := s.catalog.Resolve(r.Context(), expression)
	if err != nil {
		return expand.Recipe{}, err
	}
	recipes := map[string]expand.Recipe{}
	for _, index := range indices {
		if index.Spec == nil {
			continue
		}
		for _, field := range index.Spec.Fields {
			if own := field.Recipe.Hash(); own == hash || hash == "" && field.Field == index.Spec.Active {
				recipes[own] = field.Recipe
			}
		}
	}
	if len(recipes) > 1 {
		return expand.Recipe{}, badRequest("the indices of [%.200s] have different recipes: name one of them", expression)
	}
	for _, recipe := range recipes {
		return recipe, nil
	}
	if hash != "" {
		return expand.Recipe{}, cluster.Refuse(http.StatusNotFound, "resource_not_found_exception",
			"no index of [%.200s] has the recipe [%.50s] any more: run spladecar pipeline again", expression, hash)
	}
	return expand.Recipe{}, cluster.Refuse(http.StatusNotFound, "resource_not_found_exception", "no enabled index matches [%.200s]", expression)
}
