package mappings

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/jsonedit"
)

// smallestWeight is the least that the engines accept: the smallest normal float32.
const smallestWeight = 0x1p-126

// Stored returns w as Lucene's FeatureField keeps it: cut, not rounded, to 9 significant bits.
func Stored(w float32) float32 { return math.Float32frombits(math.Float32bits(w) &^ 0x7FFF) }

// AppendWeight appends the shortest decimal that the engine stores as it would store w.
func AppendWeight(dst []byte, w float32) []byte {
	want := Stored(w)
	for scale := 1.0; scale <= 1e12; scale *= 10 {
		if short := float32(math.Ceil(float64(want)*scale) / scale); Stored(short) == want {
			return strconv.AppendFloat(dst, float64(short), 'f', -1, 32)
		}
	}
	return strconv.AppendFloat(dst, float64(w), 'g', -1, 32)
}

// AppendMap appends the JSON object that is stored for a vector: the guard, the stamp and the terms.
func AppendMap(dst []byte, vector expand.Vector, stamp Stamp) []byte {
	dst = append(dst, `{"\f":1,"`+stamp.RecipeKey()+`":1,"`+stamp.TextKey()+`":1`...)
	for _, term := range vector {
		// The engine would refuse the whole document for one such weight.
		if term.Weight >= smallestWeight && term.Weight <= math.MaxFloat32 {
			dst = jsonedit.AppendString(append(dst, ','), Key(term.Token))
			dst = AppendWeight(append(dst, ':'), term.Weight)
		}
	}
	return append(dst, '}')
}

// A Map is a sparse field's value as read from a document.
type Map struct {
	// Terms are in stored order, with weights as written. Their ids are not stored and are -1.
	Terms expand.Vector
	// Recipes and Texts are the stamps' hashes. Two of either mean that two maps were merged.
	Recipes, Texts []string
	Guard          bool
	// Foreign counts the keys that we never write.
	Foreign int
}

// Has reports whether the map is exactly one that was made for this stamp.
func (m Map) Has(stamp Stamp) bool {
	return m.Guard && m.Foreign == 0 && len(m.Recipes) == 1 && len(m.Texts) == 1 &&
		Stamp{m.Recipes[0], m.Texts[0]} == stamp
}

// IsForeign reports whether the map is somebody else's: it has keys that we never write, and no guard.
func (m Map) IsForeign() bool { return !m.Guard && m.Foreign > 0 }

// Empty reports whether the map has no key at all.
func (m Map) Empty() bool {
	return !m.Guard && m.Foreign+len(m.Recipes)+len(m.Texts)+len(m.Terms) == 0
}

// ReadMap reads a sparse field's value: an object, or the array of objects that an update leaves.
// No value at all gives an empty Map.
func ReadMap(value jsontext.Value) (Map, error) {
	var m Map
	objects := []jsontext.Value{value}
	switch value.Kind() {
	case 0, 'n':
		return m, nil
	case '[':
		var err error
		if objects, err = jsonedit.Elements(value); err != nil {
			return m, fmt.Errorf("read sparse field: %w", err)
		}
	}
	for _, raw := range objects {
		object, err := jsonedit.Parse(raw)
		if err != nil {
			return m, fmt.Errorf("read sparse field: %w", err)
		}
		for _, member := range object.Members {
			m.add(member.Name, member.Value)
		}
	}
	return m, nil
}

func (m *Map) add(key string, value jsontext.Value) {
	if value.Kind() == 'n' { // the engines skip a null weight
		return
	}
	weight, err := strconv.ParseFloat(jsonedit.String(value), 32)
	token, isTerm := Token(key)
	switch {
	case err != nil:
		m.Foreign++
	case isTerm:
		m.Terms = append(m.Terms, expand.Term{ID: -1, Token: token, Weight: float32(weight)})
	case key == GuardKey:
		m.Guard = true
	case strings.HasPrefix(key, recipePrefix):
		m.Recipes = append(m.Recipes, key[1:])
	case strings.HasPrefix(key, textPrefix):
		m.Texts = append(m.Texts, key[1:])
	default:
		m.Foreign++
	}
}

// IsForeign reports whether a value under a sparse field's name is somebody else's data, which must never be replaced.
func IsForeign(value jsontext.Value) bool {
	m, err := ReadMap(value)
	return err != nil || m.IsForeign()
}

// MayHoldMap is a quick test for the guard key, in either spelling, anywhere in some JSON.
func MayHoldMap(data []byte) bool {
	return bytes.Contains(data, []byte(`\f"`)) || bytes.Contains(data, []byte(`\u000c"`)) || bytes.Contains(data, []byte(`\u000C"`))
}

// IsMap reports whether a value is one of our maps, whatever its field is called.
func IsMap(value jsontext.Value) bool {
	if kind := value.Kind(); kind != '{' && kind != '[' || !MayHoldMap(value) {
		return false
	}
	if bytes.HasPrefix(bytes.TrimPrefix(value, []byte("[")), []byte(`{"\f":1,"`+recipePrefix)) {
		return true
	}
	m, err := ReadMap(value)
	return err == nil && m.Guard && len(m.Recipes) > 0
}
