package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sethvargo/go-envconfig"
	"github.com/spf13/pflag"

	"spladecar/expand"
	"spladecar/internal/cluster"
)

const envPrefix = "SPLADECAR_"

// Settings are the SPLADECAR_* variables. Each but the secrets has a flag of the same name that overrides it.
type Settings struct {
	URL        string `env:"URL, default=http://127.0.0.1:9200"`
	CloudID    string `env:"CLOUD_ID"`
	Username   string `env:"USERNAME"`
	Password   string `env:"PASSWORD"`
	APIKey     string `env:"API_KEY"`
	CACert     string `env:"CA_CERT"`
	ClientCert string `env:"CLIENT_CERT"`
	ClientKey  string `env:"CLIENT_KEY"`
	AWSRegion  string `env:"AWS_REGION"`
	AWSService string `env:"AWS_SERVICE, default=es"`
	Indices    string `env:"INDICES, default=*"`
	StateIndex string `env:"STATE_INDEX, default=spladecar-state"`

	// Models lists hub names or folders. The first is the one that new work is done with.
	Models    []string `env:"MODEL"`
	Precision string   `env:"PRECISION, default=auto"`
	Device    string   `env:"DEVICE, default=cpu"`
	Workers   int      `env:"WORKERS"`
	CacheMB   int64    `env:"CACHE_MB, default=64"`

	Listen        string        `env:"LISTEN, default=127.0.0.1:9280"`
	TLSCert       string        `env:"TLS_CERT"`
	TLSKey        string        `env:"TLS_KEY"`
	Token         string        `env:"TOKEN"`
	Follow        bool          `env:"FOLLOW, default=true"`
	EncodeBudget  time.Duration `env:"ENCODE_BUDGET, default=2s"`
	MaxBodyMB     int64         `env:"MAX_BODY_MB, default=100"`
	MaxInFlightMB int64         `env:"MAX_IN_FLIGHT_MB, default=256"`

	LogLevel string `env:"LOG_LEVEL, default=info"`
}

var secrets = []string{"PASSWORD", "API_KEY", "TOKEN"}

// environment looks settings up for envconfig. An empty variable counts as unset, and a secret may be in a file.
type environment struct {
	lastKey string
	err     error
}

func (e *environment) Lookup(key string) (string, bool) {
	e.lastKey = envPrefix + key
	value := os.Getenv(e.lastKey)
	if file := os.Getenv(e.lastKey + "_FILE"); file != "" && slices.Contains(secrets, key) {
		data, err := os.ReadFile(file)
		switch {
		case value != "":
			e.err = fmt.Errorf("both %s and %[1]s_FILE are set: keep one", e.lastKey)
		case err != nil:
			e.err = fmt.Errorf("%s_FILE: %w", e.lastKey, err)
		}
		value = strings.TrimRight(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n")
	}
	return value, value != ""
}

func (s *Settings) read(ctx context.Context) error {
	env := &environment{}
	if err := envconfig.ProcessWith(ctx, &envconfig.Config{Target: s, Lookuper: env}); err != nil {
		if number, ok := errors.AsType[*strconv.NumError](err); ok {
			want := map[bool]string{true: "true or false", false: "a whole number"}[number.Func == "ParseBool"]
			return fmt.Errorf("%s is %q, want %s", env.lastKey, number.Num, want)
		}
		return fmt.Errorf("%s: %w", env.lastKey, err)
	}
	if len(s.Models) == 0 {
		s.Models = []string{expand.DefaultModel}
	}
	return env.err
}

func (s *Settings) clusterFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.URL, "url", s.URL, "the cluster's address, or several with commas")
	// Help prints defaults, and a URL may hold a password.
	flags.Lookup("url").DefValue = "http://127.0.0.1:9200"
	flags.StringVar(&s.CloudID, "cloud-id", s.CloudID, "an Elastic Cloud ID, in place of --url")
	flags.StringVar(&s.Username, "username", s.Username, "user for basic auth; the password is $SPLADECAR_PASSWORD")
	flags.StringVar(&s.CACert, "ca-cert", s.CACert, "PEM file of the cluster's private CA")
	flags.StringVar(&s.ClientCert, "client-cert", s.ClientCert, "PEM file of our client certificate")
	flags.StringVar(&s.ClientKey, "client-key", s.ClientKey, "PEM file of its key")
	flags.StringVar(&s.AWSRegion, "aws-region", s.AWSRegion, "sign our own calls with AWS SigV4 for this region")
	flags.StringVar(&s.AWSService, "aws-service", s.AWSService, "the service name to sign for")
	flags.StringVar(&s.Indices, "indices", s.Indices, "follow only the enabled indices that match these patterns")
	flags.StringVar(&s.StateIndex, "state-index", s.StateIndex, "the index for standing rules, checkpoints and leases")
	flags.StringVar(&s.LogLevel, "log-level", s.LogLevel, "debug, info, warn or error")
}

func (s *Settings) modelFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&s.Models, "model", s.Models, "a hub name or a folder; several during a model change, the new one first")
	flags.StringVar(&s.Precision, "precision", s.Precision, "auto, float32 or int8")
	flags.StringVar(&s.Device, "device", s.Device, "cpu or cuda")
	flags.IntVar(&s.Workers, "workers", s.Workers, "texts encoded at once (default: the CPU limit)")
	flags.Int64Var(&s.CacheMB, "cache-mb", s.CacheMB, "megabytes of recent vectors kept for each model; 0 keeps none")
}

func (s *Settings) clusterConfig() cluster.Config {
	return cluster.Config{
		URL: s.URL, CloudID: s.CloudID, Username: s.Username, Password: s.Password, APIKey: s.APIKey,
		CACert: s.CACert, ClientCert: s.ClientCert, ClientKey: s.ClientKey, AWSRegion: s.AWSRegion, AWSService: s.AWSService,
		Passthrough: true,
	}
}
