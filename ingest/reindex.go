package ingest

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// Reindex returns a _reindex body that leaves behind those of the source's sparse fields which the destination does
// not keep fresh: their guard key would make it refuse every document. It returns nil if none need be left,
// and an error if that would also leave behind another source's own field. That tells of the sources'
// mappings, so a caller whom mayRead refuses gets its error instead.
func (w *Writer) Reindex(ctx context.Context, body []byte, mayRead func(ctx context.Context, index string) error) ([]byte, error) {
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
		return nil, nil
	}
	w.catalog.Forget()
	expression := strings.Join(request.Source.Index, ",")
	sources, _ := w.catalog.Resolve(ctx, expression) // the engine will report what is wrong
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
		return nil, nil
	}
	for _, source := range sources {
		for _, field := range leave {
			if w.mayOwn(ctx, source, field) {
				return nil, cmp.Or(mayRead(ctx, expression), error(cluster.Refuse(http.StatusBadRequest, "illegal_argument_exception",
					"the field [%s] holds spladecar's weights in one source, which must be left behind, and other data in another: reindex them one at a time", field)))
			}
		}
	}
	object, _ := jsonedit.Parse(body) // both were decoded above
	member, _ := object.Find("source")
	source, _ := jsonedit.Parse(member.Value)
	edit := jsonedit.Edit{Start: member.ValueStart, End: member.End, Text: source.With(nil, jsonedit.Pair{Name: "_source", Value: filter})}
	return jsonedit.Apply(body, []jsonedit.Edit{edit}), nil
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
