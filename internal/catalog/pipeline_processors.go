package catalog

import "spladecar/mappings"

// The engines' processors encode one field, and refuse a document if that is blank or no string. So a script first
// joins the source text into a temporary field, and another moves the weights into place and clears up.
const (
	textField    = "spladecar_pipeline_text"
	weightsField = "spladecar_pipeline_weights"
	indexField   = "spladecar_pipeline_index"
	// inferenceOutput is where Elasticsearch puts the weights, inside weightsField. No key of a map looks like it.
	inferenceOutput = "output"
)

// joinScript is mappings.SourceText in Painless: the text must be the same, or the stamp would not match.
// It leaves alone a document that the index's own pipeline has sent to another index, which may lack our mapping.
// Weights that the proxy has already made for this text are kept.
const joinScript = `
void collect(def value, String path, List values) {
  if (value instanceof Map) {
    for (def member : value.entrySet()) {
      String name = member.getKey();
      if (path == '' || path == name || name.startsWith(path + '.')) {
        collect(member.getValue(), '', values);
      } else if (path.startsWith(name + '.')) {
        collect(member.getValue(), path.substring(name.length() + 1), values);
      }
    }
  } else if (value instanceof List) {
    for (def element : value) { collect(element, path, values); }
  } else if (path == '' && value != null && value != '') {
    values.add(value.toString());
  }
}
def index = ctx.remove(params.index);
if (index != null && index != ctx._index) { return; }
List values = new ArrayList();
for (def path : params.from) { collect(ctx, path, values); }
String text = String.join(' ', values);
def old = ctx[params.field];
if (old instanceof List && old.size() == 1) { old = old[0]; }
String stamp = '#' + text.sha256().substring(0, params.hashLength);
if (old instanceof Map && old.containsKey(params.recipe) && old.containsKey(stamp)) { return; }
ctx.remove(params.field);
if (!text.trim().isEmpty()) { ctx[params.text] = text; }`

const moveScript = `
ctx.remove(params.text);
def weights = ctx.remove(params.weights);
if (weights != null) { ctx[params.field] = weights.getOrDefault('` + inferenceOutput + `', weights); }`

// processors returns our pipeline, around the engine's processor that encodes textField into weightsField.
// own is the index's own default pipeline, or "".
func processors(own string, field mappings.Field, encode object) []object {
	var list []object
	if own != "" {
		// The index's name waits in the ingest metadata, where the other pipeline does not see it among the fields.
		list = []object{
			{"set": object{"field": "_ingest." + indexField, "value": "{{{_index}}}"}},
			{"pipeline": object{"name": own}},
			{"set": object{"field": indexField, "value": "{{{_ingest." + indexField + "}}}"}},
		}
	}
	stamp := mappings.NewStamp(field.Recipe.Hash(), "")
	return append(list,
		object{"script": object{"source": joinScript, "params": object{
			"from": field.From, "field": field.Field, "text": textField, "index": indexField,
			"recipe": stamp.RecipeKey(), "hashLength": len(stamp.Text),
		}}},
		encode,
		object{"script": object{"source": moveScript, "params": object{"field": field.Field, "text": textField, "weights": weightsField}}},
	)
}
