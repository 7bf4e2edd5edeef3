//go:build all

package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"spladecar/internal/cluster"
	"spladecar/internal/testenv"
)

// secured is an engine with TLS and passwords, on which a test makes its own users.
type secured struct {
	*testenv.Engine
	t *testing.T
}

type user struct{ name, password string }

func securedOpenSearch(t *testing.T) secured { return secured{testenv.Named(t, "os2-secure"), t} }

func onBothSecuredEngines(t *testing.T, test func(*testing.T, secured)) {
	for _, name := range []string{"os2-secure", "es8-secure"} {
		t.Run(name, func(t *testing.T) { test(t, secured{testenv.Named(t, name), t}) })
	}
}

// role returns a role from deploy/, with its "articles*" changed to the given indices.
func (s secured) role(name, indices string) string {
	file, err := os.ReadFile(filepath.Join(testenv.Root(), "deploy", s.Client.Info().Distribution+"-roles.json"))
	check(s.t, err)
	return strings.ReplaceAll(encode(decode[map[string]any](s.t, file)["spladecar_"+name]), "articles*", indices)
}

// user makes a user with documented roles over the given indices.
func (s secured) user(name, indices string, roles ...string) user {
	u := user{testenv.Prefix(s.t) + name, "Aa1!" + rand.Text()}
	if s.Client.Info().Distribution == cluster.Elasticsearch {
		return s.fileUser(u.name, indices, roles)
	}
	s.put("internalusers/"+u.name, map[string]string{"password": u.password})
	s.grant(u.name, indices, roles...)
	return u
}

// fileUser adds a user to Elasticsearch's file realm, with the administrator's password, and waits until it is read.
func (s secured) fileUser(name, indices string, roles []string) user {
	add := func(file, line string) {
		f, err := os.OpenFile(s.file(file), os.O_APPEND|os.O_WRONLY, 0)
		check(s.t, err)
		_, err = f.WriteString(line + "\n")
		check(s.t, errors.Join(err, f.Close()))
	}
	for _, role := range roles {
		add("roles.yml", name+"-"+role+": "+s.role(role, indices))
		add("users_roles", name+"-"+role+":"+name)
	}
	users, err := os.ReadFile(s.file("users"))
	check(s.t, err)
	add("users", strings.Replace(strings.Fields(string(users))[0], s.Username, name, 1))

	u := user{name, s.Password}
	direct := u.at(s.URL)
	direct.transport = s.trusting()
	testenv.Eventually(s.t, name+" is known", func() bool {
		return direct.send(s.t, "GET", "/_security/_authenticate", "").status == http.StatusOK
	})
	time.Sleep(time.Second) // The three files are watched apart.
	return u
}

func (s secured) grant(name, indices string, roles ...string) {
	for _, role := range roles {
		id := testenv.Prefix(s.t) + name + "-" + role
		s.put("roles/"+id, s.role(role, indices))
		s.put("rolesmapping/"+id, map[string][]string{"users": {name}})
	}
}

func (s secured) put(path string, body any) {
	s.Do(s.t, "PUT", "/_plugins/_security/api/"+path, body)
	s.t.Cleanup(func() { s.Do(s.t, "DELETE", "/_plugins/_security/api/"+path, nil) })
}

func (u user) env() []string {
	return []string{"SPLADECAR_USERNAME=" + u.name, "SPLADECAR_PASSWORD=" + u.password}
}

func (u user) at(url string) caller { return caller{url: url, user: u.name, password: u.password} }

// run runs a command as a user, and fails the test unless it succeeds.
func (s secured) run(u user, args ...string) string {
	s.t.Helper()
	cmd := s.Command(s.t, args...)
	cmd.Env = append(cmd.Env, u.env()...)
	return testenv.Output(s.t, cmd)
}

// file returns the path of one of the engine's certificates or keys.
func (s secured) file(name string) string { return filepath.Join(filepath.Dir(s.CACert), name) }

// trusting returns a transport that knows the engine's private CA.
func (s secured) trusting() http.RoundTripper {
	pem, err := os.ReadFile(s.CACert)
	check(s.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
}

func TestDocumentedRolesSuffice(t *testing.T) { onBothSecuredEngines(t, documentedRolesSuffice) }

func documentedRolesSuffice(t *testing.T, s secured) {
	index, pattern := s.Index(t, "articles"), testenv.Prefix(t)+"*"
	operator, application := s.user("operator", pattern, "proxy", "follower", "create"), s.user("application", pattern, "application")

	s.run(operator, "enable", index, "--from", "text", "--type", fieldType(s.Engine))
	proxy := proxyOnly(t, s.Engine, s.user("proxy", pattern, "proxy").env()...)
	application.at(proxy.URL).ok(t, "POST", "/"+index+"/_bulk", sampleBulk)
	wantCurrent(t, s.Engine, index, len(samples))
	wantFound(t, application.at(proxy.URL), index)

	// The follower also applies the standing rule to an index that comes later.
	s.run(operator, "enable", pattern, "--from", "text", "--type", fieldType(s.Engine))
	service := s.user("follower", pattern, "proxy", "follower")
	follower := s.Serve(t, service.env()...)
	later := s.Index(t, "later")
	s.Do(t, "POST", "/"+later+"/_bulk", sampleBulk)
	s.Do(t, "POST", "/"+index+"/_bulk", sampleBulk)
	awaitCurrent(t, s.Engine, pattern, 3*len(samples))
	s.run(service, "status", pattern)
	for _, sidecar := range []*testenv.Sidecar{proxy, follower} {
		if strings.Contains(sidecar.Log(), "security_exception") {
			t.Error("a sidecar lacked a permission")
		}
	}
}

func TestDocumentedRolesSetUpAndUseAPipeline(t *testing.T) {
	s := securedOpenSearch(t)
	index := enabled(t, s.Engine, "articles")
	sidecar := proxyOnly(t, s.Engine, "SPLADECAR_TOKEN=hush")
	operator := s.user("operator", index, "proxy", "pipeline")
	pipeline := func(flags ...string) {
		cmd := s.Command(t, append([]string{"pipeline", index, "--sidecar", sidecar.URL}, flags...)...)
		cmd.Env = append(append(cmd.Env, operator.env()...), "SPLADECAR_TOKEN=hush")
		if got := testenv.Finish(t, cmd); got.Code != 0 || strings.Contains(got.Stderr, "security_exception") {
			t.Fatalf("pipeline %v: %+v", flags, got)
		}
	}
	pipeline()
	pipeline() // updates what the first run made

	writer := s.user("writer", index, "application", "pipeline_caller").at(s.URL)
	writer.transport = s.trusting()
	writer.ok(t, "POST", "/"+index+"/_bulk", sampleBulk)
	wantCurrent(t, s.Engine, index, len(samples))
	pipeline("--remove")
}

func TestCertificatesOnBothSides(t *testing.T) {
	s := securedOpenSearch(t)
	index := enabled(t, s.Engine, "notes")
	s.grant("client", index, "proxy", "follower")
	s.Do(t, "POST", "/"+index+"/_bulk", sampleBulk)

	address := testenv.FreeAddress(t)
	serve := s.Command(t, "serve", "--listen", address, "--tls-cert", s.file("node.pem"), "--tls-key", s.file("node-key.pem"),
		"--client-cert", s.file("client.pem"), "--client-key", s.file("client-key.pem"))
	serve.Env = append(serve.Env, user{}.env()...)
	testenv.Start(t, serve)
	awaitCurrent(t, s.Engine, index, len(samples))

	anonymous := caller{url: "https://" + address, transport: s.trusting()}
	admin := anonymous
	admin.user, admin.password = s.Username, s.Password
	wantFound(t, admin, index)
	// A caller must not borrow the sidecar's certificate.
	for _, query := range []string{`{}`, `{"query":{"match":{"splade":"car"}}}`} {
		if r := anonymous.send(t, "POST", "/"+index+"/_search", query); r.status != http.StatusUnauthorized {
			t.Errorf("%s with no credentials: %s", query, r)
		}
	}
}

func TestWrongSecuritySettingsNameTheCause(t *testing.T) {
	s := securedOpenSearch(t)
	for setting, want := range map[string]string{
		"SPLADECAR_CA_CERT=":                                          "SPLADECAR_CA_CERT",
		"SPLADECAR_PASSWORD=not-my-password":                          "refused our credentials",
		"SPLADECAR_URL=" + strings.Replace(s.URL, "https", "http", 1): "https://",
	} {
		cmd := s.Command(t, "status", "any")
		cmd.Env = append(cmd.Env, setting)
		got := testenv.Finish(t, cmd)
		if got.Code != 2 || !strings.Contains(got.Stderr, want) || strings.Count(got.Stderr, "\n") != 1 || strings.Contains(got.Stderr, "not-my-password") {
			t.Errorf("%s: %+v, want one line with %q", setting, got, want)
		}
	}
}
