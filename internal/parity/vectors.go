package parity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"spladecar/compare"
	"spladecar/expand"
	"spladecar/internal/parity/report"
	"spladecar/mappings"
)

// Another precision or processor moves nearly every weight a little, and an edit moves a few. So how far one weight
// may be off, as a share of the largest, depends on whether the others are the same.
const (
	noisyWeightLimit = 0.5
	cleanWeightLimit = 0.02
	// The arithmetic was the same if no more than fewTerms weights differ and at least manyTerms do not.
	fewTerms, manyTerms = 3, 10
	// otherModelDistance parts an altered vector from that of another model.
	otherModelDistance = 0.3
)

// A weightPair is one token's stored and fresh weight, either of which may be 0, and the gap between them.
type weightPair struct {
	token              string
	stored, fresh, gap float32
}

// pairWeights returns the pairs with the widest gap first. A term that one side lacks may have had any weight
// up to the pruning threshold there, so its gap is measured from that.
func pairWeights(stored, fresh expand.Vector, prune float32) (pairs []weightPair, largest float32) {
	byToken := map[string]weightPair{}
	for _, term := range fresh {
		byToken[term.Token] = weightPair{token: term.Token, fresh: mappings.Stored(term.Weight)}
		largest = max(largest, term.Weight)
	}
	for _, term := range stored {
		byToken[term.Token] = weightPair{token: term.Token, stored: mappings.Stored(term.Weight), fresh: byToken[term.Token].fresh}
	}
	for pair := range maps.Values(byToken) {
		if pair.gap = max(pair.stored-pair.fresh, pair.fresh-pair.stored); pair.stored == 0 || pair.fresh == 0 {
			pair.gap = max(0, pair.gap-prune*largest)
		}
		pairs = append(pairs, pair)
	}
	slices.SortFunc(pairs, func(a, b weightPair) int { return cmp.Or(cmp.Compare(b.gap, a.gap), cmp.Compare(a.token, b.token)) })
	return pairs, largest
}

// compareVectors holds stored weights against fresh ones. Tolerance bounds their distance, as a share of the fresh vector's length.
func compareVectors(stored, fresh expand.Vector, prune, tolerance float32) (report.Outcome, report.Difference) {
	pairs, largest := pairWeights(stored, fresh, prune)
	var same, altered, lost int
	for _, pair := range pairs {
		switch pair.stored {
		case pair.fresh:
			same++
		case 0:
			lost++
		default:
			altered++
		}
	}
	if same == len(pairs) {
		return report.Exact, report.Difference{}
	}
	distance, limit := distanceOf(pairs, everyPair), float32(noisyWeightLimit)
	if altered <= fewTerms && same >= manyTerms {
		limit = cleanWeightLimit
	}
	worst := pairs[0]
	if distance <= float64(tolerance) && worst.gap <= limit*largest {
		return report.Close, report.Difference{}
	}
	d := report.Difference{Subject: mappings.Key(worst.token), Cause: compare.FactorWeight, Engine: fmt.Sprint(worst.stored), Reference: fmt.Sprint(worst.fresh)}
	switch kept := distanceOf(pairs, func(p weightPair) bool { return p.stored > 0 }); {
	case lost > 1 && kept <= float64(tolerance) && worst.stored == 0:
		d.Cause, d.Scores = report.CauseTruncated, fmt.Sprintf("%d of %d terms are stored", len(stored), len(fresh))
	case distanceOf(pairs[min(len(pairs), fewTerms):], everyPair) > otherModelDistance:
		d.Cause, d.Scores = report.CauseModel, fmt.Sprintf("distance %.2f", distance)
	}
	return report.Differ, d
}

func everyPair(weightPair) bool { return true }

// distanceOf returns the length of the chosen pairs' gaps as a share of the length of their fresh weights.
func distanceOf(pairs []weightPair, chosen func(weightPair) bool) float64 {
	var gaps, length float64
	for _, p := range pairs {
		if chosen(p) {
			gaps, length = gaps+float64(p.gap)*float64(p.gap), length+float64(p.fresh)*float64(p.fresh)
		}
	}
	if gaps == 0 {
		return 0
	}
	return math.Sqrt(gaps / length)
}
