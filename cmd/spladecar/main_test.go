package main

import (
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"spladecar/internal/testenv"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"spladecar": main}) }

// TestScripts runs each transcript in testdata against OpenSearch and the tiny model, with $INDEX as its own index.
func TestScripts(t *testing.T) {
	e := testenv.OpenSearch(t)
	prefix, variables := e.Index(t, ""), e.Env(t)
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			for _, variable := range variables {
				if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SPLADECAR_") {
					env.Setenv(name, value)
				}
			}
			env.Setenv("XDG_CACHE_HOME", cache)
			env.Setenv("SPLADECAR_ONNXRUNTIME", os.Getenv("SPLADECAR_ONNXRUNTIME"))
			env.Setenv("INDEX", prefix+strings.TrimPrefix(env.WorkDir[strings.LastIndex(env.WorkDir, "/")+1:], "script-"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// engine METHOD PATH [BODY] prints the engine's own reply.
			"engine": func(script *testscript.TestScript, _ bool, args []string) {
				reply, err := e.Client.Do(t.Context(), args[0], args[1], strings.Join(args[2:], " "))
				script.Check(err)
				_, err = script.Stdout().Write(reply)
				script.Check(err)
			},
		},
	})
}
