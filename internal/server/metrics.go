package server

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"spladecar/expand"
)

type metrics struct {
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func (s *Server) newMetrics() *metrics {
	factory := promauto.With(s.options.Registry)
	counter := func(name, help string, labels prometheus.Labels, value func() int64) {
		factory.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(value()) })
	}
	for outcome, value := range map[string]func() int64{
		"encoded":  func() int64 { return s.writer.Stats().Encoded },
		"deferred": func() int64 { return s.writer.Stats().Deferred },
		"resent":   func() int64 { return s.writer.Stats().Resent },
	} {
		counter("spladecar_proxy_documents_total", "Documents written to enabled indices: with weights, left to the follower, or sent again without them.",
			prometheus.Labels{"outcome": outcome}, value)
	}
	encoderTotal := func(name, help string, pick func(expand.Stats) int64) {
		counter(name, help, nil, func() (total int64) {
			for _, encoder := range s.encoders {
				total += pick(encoder.Stats())
			}
			return total
		})
	}
	encoderTotal("spladecar_encoder_texts_total", "Texts that a model ran on.", func(s expand.Stats) int64 { return s.Texts })
	encoderTotal("spladecar_encoder_windows_total", "Runs of a model.", func(s expand.Stats) int64 { return s.Windows })
	encoderTotal("spladecar_encoder_cache_hits_total", "Texts answered from the cache.", func(s expand.Stats) int64 { return s.CacheHits })
	encoderTotal("spladecar_encoder_cut_total", "Texts cut at the window limit.", func(s expand.Stats) int64 { return s.Cut })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "spladecar_in_flight_bytes", Help: "Request bytes held in memory."},
		func() float64 { return float64(s.inFlight.Load()) })
	return &metrics{
		requests: factory.NewCounterVec(prometheus.CounterOpts{Name: "spladecar_requests_total", Help: "Requests by route and status."}, []string{"route", "status"}),
		seconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "spladecar_request_seconds", Help: "Time to answer a request, the cluster's included.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
		}, []string{"route"}),
	}
}

func (m *metrics) observe(kind routeKind, status int, took time.Duration) {
	m.requests.WithLabelValues(string(kind), strconv.Itoa(status)).Inc()
	m.seconds.WithLabelValues(string(kind)).Observe(took.Seconds())
}
