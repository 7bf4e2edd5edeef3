package ingest

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
)

// Reindex returns a _reindex body that leaves behind those of the source's sparse fields which the destination does
// not keep fresh: their guard key would make it refuse every document. It returns nil if none need be left.
func (w *Writer) Reindex(ctx context.Context, body []byte) []byte {
	var request struct {
		Source struct {
			Index  names          `json:"index"`
			Remote jsontext.Value `json:"remote"`
			Filter jsontext.Value `json:"_source"`
		} `json:"source"`
		Dest struct {
			Index    string `json:"index"`
			Pipeline string `json:"pipeline"`
		} `json:"dest"`
		Script jsontext.Value `json:"script"`
	}
	if json.Unmarshal(jsonedit.Plain(body), &request) != nil || len(request.Source.Index) == 0 || request.Source.Remote != nil {
		return nil
	}
	w.catalog.Forget()
	sources, _ := w.catalog.Resolve(ctx, strings.Join(request.Source.Index, ",")) // the engine will report what is wrong
	destination, _ := w.catalog.WriteIndex(ctx, request.Dest.Index)
	// A script or a pipeline may send documents elsewhere.
	keeps := destination != nil && destination.Spec != nil && request.Script == nil && request.Dest.Pipeline == ""
	var leave names
	for _, source := range sources {
		for _, field := range source.Owned {
			if (!keeps || !destination.Spec.Lists(field)) && !slices.Contains(leave, field) {
				leave = append(leave, field)
			}
		}
	}
	filter, ok := excluding(request.Source.Filter, leave)
	if len(leave) == 0 || !ok {
		return nil
	}
	object, _ := jsonedit.Parse(body) // both were decoded above
	member, _ := object.Find("source")
	source, _ := jsonedit.Parse(member.Value)
	edit := jsonedit.Edit{Start: member.ValueStart, End: member.End, Text: source.With(nil, jsonedit.Pair{Name: "_source", Value: filter})}
	return jsonedit.Apply(body, []jsonedit.Edit{edit})
}

// names is a list that the engines also take as one string.
type names []string

func (n *names) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() == '"' {
		*n = names{jsonedit.String(data)}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(n))
}

// excluding adds to the excludes of a _source filter in any of its forms.
func excluding(filter jsontext.Value, fields names) ([]byte, bool) {
	var form struct {
		Includes names `json:"includes,omitempty"`
		Include  names `json:"include,omitempty"`
		Excludes names `json:"excludes"`
		Exclude  names `json:"exclude,omitempty"`
	}
	var err error
	switch filter.Kind() {
	case 0, 't':
	case '{':
		err = json.Unmarshal(filter, &form, json.RejectUnknownMembers(true))
	default:
		err = json.Unmarshal(filter, &form.Includes)
	}
	if err != nil {
		return nil, false
	}
	form.Excludes, form.Exclude = slices.Concat(form.Excludes, form.Exclude, fields), nil
	out, err := json.Marshal(form)
	return out, err == nil
}
