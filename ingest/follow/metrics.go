package follow

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// scrapeTime stays below the 10 s after which Prometheus gives up on all of a process's metrics.
const scrapeTime = 5 * time.Second

type metrics struct {
	encoded, reused, rewritten, rejected, errors prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(registerer).NewCounter(prometheus.CounterOpts{Name: "spladecar_follower_" + name + "_total", Help: help})
	}
	return &metrics{
		encoded:   counter("encoded", "Texts that the follower gave to the encoder."),
		reused:    counter("reused", "Texts whose weights the follower took from an earlier index."),
		rewritten: counter("rewritten", "Documents that the follower wrote back."),
		rejected:  counter("rejected", "Rewrites that were refused because of the document."),
		errors:    counter("errors", "Times that the follower had to back off from an index."),
	}
}

var (
	documentsGauge = prometheus.NewDesc("spladecar_documents", "Documents that should have weights, by state: current, missing or stale.", []string{"index", "state"}, nil)
	lagGauge       = prometheus.NewDesc("spladecar_follower_lag_operations", "Operations that no follower has dealt with, on shards that are not current.", []string{"index"}, nil)
	blockedGauge   = prometheus.NewDesc("spladecar_index_blocked", "1 if the index's documents cannot be rewritten.", []string{"index"}, nil)
)

// statusCollector takes a Glance at each scrape, so that an idle follower has no figures to keep up.
type statusCollector struct{ f *Follower }

func (statusCollector) Describe(out chan<- *prometheus.Desc) {
	out <- documentsGauge
	out <- lagGauge
	out <- blockedGauge
}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTime)
	defer cancel()
	indices, err := c.f.catalog.Enabled(ctx)
	var report Report
	if err == nil {
		report, err = surveyor{client: c.f.client, catalog: c.f.catalog}.surveyAll(ctx, indices)
	}
	if err != nil {
		c.f.warn("metrics", "the documents could not be counted for the metrics", err)
		return
	}
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	for _, index := range report.Indices {
		gauge(documentsGauge, index.Current, index.Index, "current")
		gauge(documentsGauge, index.Missing, index.Index, "missing")
		gauge(documentsGauge, index.Stale, index.Index, "stale")
		gauge(lagGauge, index.Lag, index.Index)
		gauge(blockedGauge, int64(min(1, len(index.Blocked))), index.Index)
	}
}
