package parity

import (
	"context"
	"math"
	"slices"

	"spladecar/compare"
	"spladecar/internal/parity/model"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
)

type statsKey struct {
	leaf  string
	shard int
	dfs   bool
}

// statistics decides what each term is scored with: the figures recomputed from the documents,
// or the engine's where the reference cannot know them, which is in a sample and with deleted documents.
type statistics struct {
	docs *collection
	// recomputable is true if all documents were read and none was ever deleted.
	recomputable bool
	engine       map[statsKey]compare.Stats
	// By field: whether the engine's count of documents was ever found to be ours, and how far it was not.
	confirmed map[string]bool
	drift     map[string]*report.Drift
}

// readStatistics has the engine explain one match of each term on each shard, unless its figures are not needed.
func (r *run) readStatistics(ctx context.Context) error {
	r.stats = &statistics{docs: r.docs, engine: map[statsKey]compare.Stats{}, confirmed: map[string]bool{}, drift: map[string]*report.Drift{}}
	if r.stats.recomputable = !r.docs.sampled && r.snap.NeverDeleted(ctx, r.documents); r.stats.recomputable {
		return nil
	}
	var names []string
	var searches []snapshot.Search
	asked := map[statsKey]bool{}
	for _, t := range r.trials {
		if t.query == nil {
			continue
		}
		for leaf, scoring := range t.query.Leaves() {
			if key := (statsKey{leaf: leaf.String(), dfs: t.dfs}); scoring && leaf.Field.Similarity != nil && !asked[key] {
				asked[key], names = true, append(names, key.leaf)
				searches = append(searches, snapshot.Search{Query: leaf.Alone, DFS: t.dfs, Explain: true, OnePerShard: true})
			}
		}
	}
	return r.snap.Search(ctx, searches, func(i int, answer snapshot.Answer) {
		for _, hit := range answer.Hits {
			for _, leaf := range hit.Explanation.Leaves() {
				if leaf.Name == names[i] {
					r.stats.engine[statsKey{leaf.Name, hit.Shard(), searches[i].DFS}] = snapshot.StatsOf(leaf)
				}
			}
		}
	})
}

// on returns the statistics that a search uses on one shard.
func (s *statistics) on(shard int, dfs bool) model.Statistics {
	return func(leaf *model.Leaf) compare.Stats {
		shards := s.docs.texts(leaf.Field.Path)
		local := shards[shard]
		if !dfs {
			shards = []*compare.Index{local}
		}
		// Even with the statistics of all shards, each counts only the synonyms that it holds itself.
		held := slices.DeleteFunc(slices.Clone(leaf.Terms), func(term string) bool { return len(local.Postings(term).Docs) == 0 })
		own := compare.JointStats(shards, held...)
		engine, known := s.engine[statsKey{leaf.String(), shard, dfs}]
		switch {
		case !known:
			return own
		case s.docs.sampled:
			return engine
		case engine.Docs <= own.Docs:
			s.confirmed[leaf.Field.Path] = true
			return own
		}
		// Each deleted document can add at most one to a term's count. What lies outside that is a fault.
		most := compare.JointStats(shards, leaf.Terms...).DocFreq + engine.Docs - own.Docs
		engine.DocFreq = min(max(engine.DocFreq, own.DocFreq), most)
		s.noteDrift(leaf, own, engine)
		return engine
	}
}

func (c *collection) texts(path string) []*compare.Index {
	indices := make([]*compare.Index, len(c.shards))
	for i, shard := range c.shards {
		indices[i] = shard.Text[path]
	}
	return indices
}

func (s *statistics) noteDrift(leaf *model.Leaf, own, engine compare.Stats) {
	d := s.drift[leaf.Field.Path]
	if d == nil {
		d = new(report.Drift)
		s.drift[leaf.Field.Path] = d
	}
	d.Documents = max(d.Documents, relative(float64(engine.Docs), float64(own.Docs)))
	d.AvgLength = max(d.AvgLength, relative(float64(engine.AvgLength), float64(own.AvgLength)))
	d.IDF = max(d.IDF, relative(leaf.Field.Similarity.IDF(engine), leaf.Field.Similarity.IDF(own)))
}

// relative returns the distance of value from base as a share of base, and 0 where base is.
func relative(value, base float64) float64 {
	if base == 0 {
		return 0
	}
	return math.Abs(value/base - 1)
}

// matchesDocuments reports whether a field's scores follow from its live documents alone, all of which were read.
func (s *statistics) matchesDocuments(field *schema.Field) bool {
	return s.recomputable || !s.docs.sampled && (field.Similarity == nil || s.confirmed[field.Path] && s.drift[field.Path] == nil)
}

// summary says of each text field where its tokens and statistics came from.
func (s *statistics) summary() []report.Field {
	var fields []report.Field
	for _, field := range s.docs.fields {
		if t := s.docs.tokenizers[field.Path]; t != nil {
			f := t.summary()
			if f.Statistics, f.Drift = report.Recomputed, s.drift[field.Path]; s.docs.sampled || f.Drift != nil {
				f.Statistics = report.FromEngine
			}
			fields = append(fields, f)
		}
	}
	return fields
}
