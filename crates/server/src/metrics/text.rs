//! The counts in Prometheus' text format: under llama-server's names for its dashboards, and under vLLM's for gateways.

use chaski_api::Service;
use chaski_engine::Occupancy;
use chaski_graph::{PAGE_LEN, PageKind};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::Metrics;

impl Metrics {
    pub fn to_text(&self, service: &Service) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        self.add_counters(&mut registry);
        self.add_gauges(&mut registry, service);
        self.add_vllms(registry.sub_registry_with_label(("engine".into(), "0".into())), service);
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }

    /// The format ends each name in `_total`.
    fn add_counters(&self, registry: &mut Registry) {
        for (name, help, count) in [
            ("llamacpp:prompt_tokens", "Prompt tokens computed", self.prompt_tokens),
            ("llamacpp:prompt_tokens_cached", "Prompt tokens found in the cache", self.cached_tokens),
            ("llamacpp:tokens_predicted", "Tokens generated", self.generated_tokens),
            ("llamacpp:n_decode", "Steps of the engine", self.steps),
            ("llamacpp:spec_decode_num_drafts", "Drafts checked", self.drafts),
            ("llamacpp:spec_decode_num_draft_tokens", "Tokens in drafts", self.drafted_tokens),
            ("llamacpp:spec_decode_num_accepted_tokens", "Drafted tokens kept", self.accepted_tokens),
            ("chaski:media_tokens_encoded", "Tokens that an encoder made of media", self.encoded_tokens),
            ("chaski:preemptions", "Times that a sequence gave its cache up for another", self.occupancy.preemptions),
            ("chaski:requests_refused", "Requests that found the queue full", self.refused),
        ] {
            registry.register(name, help, ConstCounter::new(count));
        }
        for (name, help, seconds) in [
            ("llamacpp:prompt_seconds", "Time spent on prompts", self.prompt_seconds),
            ("llamacpp:tokens_predicted_seconds", "Time spent on replies", self.reply_seconds),
        ] {
            registry.register(name, help, ConstCounter::new(seconds));
        }
    }

    fn add_gauges(&self, registry: &mut Registry, service: &Service) {
        let Occupancy { running, waiting, pages_in_use, pages_committed, .. } = self.occupancy;
        let bytes = |pages| service.about().page_bytes.total(pages);
        for (name, help, count) in [
            ("llamacpp:requests_processing", "Sequences that have their turn", running as u64),
            ("llamacpp:requests_deferred", "Sequences that wait for it", (waiting + self.arriving) as u64),
            ("llamacpp:n_tokens_max", "Tokens in the longest sequence so far", self.longest as u64),
            ("chaski:kv_used_bytes", "Cache that running sequences use", bytes(pages_in_use)),
            ("chaski:kv_committed_bytes", "Cache in memory, with remembered prompts", bytes(pages_committed)),
            ("chaski:kv_limit_bytes", "The most that the cache may take", bytes(service.limits().pages())),
        ] {
            registry.register(name, help, ConstGauge::new(count));
        }
        for (name, help, amount, per) in [
            ("llamacpp:prompt_tokens_seconds", "Mean prompt tokens a second", self.prompt_tokens, self.prompt_seconds),
            ("llamacpp:predicted_tokens_seconds", "Mean tokens a second", self.generated_tokens, self.reply_seconds),
            ("llamacpp:n_busy_slots_per_decode", "Mean sequences in a step", self.tasks_in_steps, self.steps as f64),
        ] {
            registry.register(name, help, ConstGauge::new(ratio(amount, per)));
        }
    }

    fn add_vllms(&self, registry: &mut Registry, service: &Service) {
        let Occupancy { running, waiting, pages_in_use, .. } = self.occupancy;
        let (pages, page_bytes) = (service.limits().pages(), service.about().page_bytes);
        let sizes = [("block_size", PAGE_LEN), ("num_gpu_blocks", pages[PageKind::Tokens as usize])];
        registry.register("vllm:cache_config", "The tokens in a page, and the pages in the cache", Info::new(sizes));

        let registry = registry.sub_registry_with_label(("model_name".into(), service.name().to_owned().into()));
        let usage = ratio(page_bytes.total(pages_in_use), page_bytes.total(pages) as f64);
        for (name, help, value) in [
            ("vllm:num_requests_running", "Sequences that have their turn", running as f64),
            ("vllm:num_requests_waiting", "Sequences that wait for it", (waiting + self.arriving) as f64),
            ("vllm:kv_cache_usage_perc", "The share of the cache that running sequences use, from 0 to 1", usage),
            ("vllm:gpu_cache_usage_perc", "The same, under its older name", usage),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        for (name, help, histogram) in [
            ("vllm:time_to_first_token_seconds", "From arrival to the first token", &self.latencies.first_token),
            ("vllm:inter_token_latency_seconds", "From a token to the next", &self.latencies.next_token),
            ("vllm:e2e_request_latency_seconds", "From arrival to the end of a sequence", &self.latencies.whole),
        ] {
            registry.register(name, help, histogram.clone());
        }
    }
}

fn ratio(amount: u64, per: f64) -> f64 {
    if per > 0.0 { amount as f64 / per } else { 0.0 }
}
