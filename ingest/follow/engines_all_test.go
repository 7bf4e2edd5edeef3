//go:build all

package follow

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"spladecar/internal/cluster"
	"spladecar/internal/testenv"
	"spladecar/internal/testenv/testmodel"
)

func TestDenseVectorsThatReadsHideAreKept(t *testing.T) {
	t.Parallel()
	x := newFixture(t, testenv.Named(t, "es9"))
	x.create("", `,"vector":{"type":"dense_vector","dims":3}`)
	x.do(http.MethodPut, "/_doc/1", `{"text":"heart attack","vector":[0.1,0.25,-3.5]}`)
	if plain := x.do(http.MethodGet, "/_source/1", nil); bytes.Contains(plain, []byte("vector")) {
		t.Fatalf("this engine hides no vector, so the test proves nothing: %s", plain)
	}
	x.enable(x.index, x.plan())
	x.backfill()
	want := []byte(`{"text":"heart attack","vector":[0.1,0.25,-3.5]}`)
	if rest := x.wantFresh(x.get("1", "").Source, x.field()); !sameJSON(rest, want) {
		t.Fatalf("got %s", rest)
	}
	_, err := x.catalog.Disable(t.Context(), x.index)
	x.must(err)
	x.must(Remove(t.Context(), x.client, x.catalog, x.index))
	if got := x.get("1", "").Source; !sameJSON(got, want) {
		t.Fatalf("after Remove: %s", got)
	}
	if got := x.do(http.MethodPost, "/_search", `{"knn":{"field":"vector","query_vector":[1,1,1],"k":1}}`); !bytes.Contains(got, []byte(`"_id":"1"`)) {
		t.Fatalf("the vector is not searchable: %s", got)
	}
}

func TestCredentialsThatSeeOnlyAPartAreRefused(t *testing.T) {
	t.Parallel()
	e := testenv.Named(t, "os2-secure")
	for name, limit := range map[string]string{
		"whole":    ``,
		"fields":   `,"fls":["~secret"]`,
		"masked":   `,"masked_fields":["secret"]`,
		"document": `,"dls":"{\"term\":{\"n\":1}}"`,
	} {
		t.Run(name, func(t *testing.T) {
			x := &fixture{T: t, engine: e, index: e.Index(t, "docs"), client: e.Client, catalog: e.Catalog(t), encoder: testmodel.Tiny(t)}
			x.create("", `,"secret":{"type":"keyword"}`)
			x.do(http.MethodPut, "/_doc/1?refresh=true", `{"text":"heart","secret":"kept"}`)
			x.enable(x.index, x.plan())
			x.must(x.catalog.EnsureState(t.Context()))

			admin := x.client
			x.client = x.user(`{"cluster_permissions":["cluster_composite_ops","cluster_monitor"],"index_permissions":[
				{"index_patterns":["` + x.index + `"],"allowed_actions":["indices_all"]` + limit + `},
				{"index_patterns":["` + testenv.StateIndex(t) + `"],"allowed_actions":["indices_all"]}]}`)
			err := x.follower(Options{}).Backfill(t.Context(), x.index)
			x.client = admin
			if limit == "" {
				x.must(err)
				x.wantStatus(1, 0, 0)
			} else if report := x.status(); !IsBlocked(err) || report.Missing != 1 || !strings.Contains(report.Indices[0].Blocked, "security") {
				t.Errorf("err = %v, status = %+v", err, report)
			}
			if got := x.get("1", "").Source; !bytes.Contains(got, []byte(`"secret":"kept"`)) {
				t.Errorf("the document is now %s", got)
			}
		})
	}
}

// user returns a client of a new user who has one role.
func (x *fixture) user(role string) *cluster.Client {
	const api = "/_plugins/_security/api/"
	name, password := x.index, "aA1!"+rand.Text()
	x.engine.Do(x.T, http.MethodPut, api+"roles/"+name, role)
	x.engine.Do(x.T, http.MethodPut, api+"internalusers/"+name, object{"password": password, "opendistro_security_roles": []string{name}})
	x.Cleanup(func() {
		x.engine.Do(x.T, http.MethodDelete, api+"internalusers/"+name, nil)
		x.engine.Do(x.T, http.MethodDelete, api+"roles/"+name, nil)
	})
	client, err := cluster.Connect(x.Context(), cluster.Config{URL: x.engine.URL, CACert: x.engine.CACert, Username: name, Password: password})
	x.must(err)
	return client
}

// A restore in place keeps the index's uuid, and gives used sequence numbers to other documents.
func TestRestoredIndexIsReadAgain(t *testing.T) {
	t.Parallel()
	x := newFixture(t, testenv.StartEngine(t).Engine)
	x.prepare("", 20)
	x.engine.Do(t, http.MethodPut, "/_snapshot/backups", `{"type":"fs","settings":{"location":"backups"}}`)
	x.engine.Do(t, http.MethodPut, "/_snapshot/backups/one?wait_for_completion=true", object{"indices": x.index, "include_global_state": false})
	x.backfill()
	x.do(http.MethodPost, "/_close", nil)
	x.engine.Do(t, http.MethodPost, "/_snapshot/backups/one/_restore?wait_for_completion=true", nil)
	x.do(http.MethodPut, "/_doc/stale", fmt.Sprintf(`{"text":"whale","splade":%s}`, x.storedMap("heart")))
	x.load(20, 60, sentence)
	x.wantStatus(0, 60, 1)
	x.backfill()
	x.wantStatus(61, 0, 0)
}

func TestSpentScriptCompilationsStopNoRewrite(t *testing.T) {
	t.Parallel()
	x := newFixture(t, testenv.StartEngine(t).Engine)
	x.prepare("", 3)
	x.do(http.MethodPut, "/_doc/price", `{"text":"shoes","price":1.10}`)
	x.engine.Do(t, http.MethodPut, "/_cluster/settings", `{"persistent":{"script.max_compilations_rate":"2/600m"}}`)
	for n, spent := 0, false; !spent; n++ {
		_, err := x.client.Do(t.Context(), http.MethodPost, "/_scripts/painless/_execute", fmt.Sprintf(`{"script":{"source":"%d"}}`, n))
		if spent = err != nil; n > 10 || spent && !compilesNoMore(err) {
			t.Fatalf("script %d: err = %v", n, err)
		}
	}
	x.backfill()
	x.wantStatus(4, 0, 0)
	if got := x.get("price", "").Source; !bytes.Contains(got, []byte("1.10")) {
		t.Fatalf("got %s", got)
	}
}
