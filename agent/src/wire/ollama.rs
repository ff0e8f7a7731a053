//! Ollama's own API, which tells the window that it has given a model.

use std::time::Duration;

use reqwest::Url;
use serde::Deserialize;
use serde_json::json;

use super::Endpoint;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Loaded {
    models: Vec<LoadedModel>,
}

#[derive(Deserialize)]
struct LoadedModel {
    name: String,
    context_length: Option<u64>,
}

impl Endpoint {
    /// The context length of `model`, if it is loaded. It depends on the server's memory and settings, and
    /// is often far less than the model could take.
    pub async fn ollama_window(&self, model: &str) -> Option<u64> {
        let response = self.client().ok()?.get(self.ollama_url("ps")).timeout(TIMEOUT).send().await.ok()?;
        let Loaded { models } = response.json().await.ok()?;
        let untagged = |name: &str| name.trim_end_matches(":latest").to_lowercase();
        let loaded = models.iter().find(|loaded| untagged(&loaded.name) == untagged(model))?;
        loaded.context_length.filter(|window| *window > 0)
    }

    /// Has the server load `model`. A failure is left for the first real request to report.
    pub async fn load_ollama_model(&self, model: &str, timeout: Duration) {
        if let Ok(client) = self.client() {
            let request = client.post(self.ollama_url("generate")).json(&json!({"model": model}));
            let _ = request.timeout(timeout).send().await;
        }
    }

    fn ollama_url(&self, call: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!(
            "{}/api/{call}",
            self.base.path().trim_end_matches('/').trim_end_matches("/v1")
        ));
        url
    }
}
