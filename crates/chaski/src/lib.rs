//! Runs language models from GGUF files and from the Hugging Face hub.
//!
//! ```no_run
//! use chaski::{LoadOptions, Message, Model, ReplyOptions};
//!
//! let model = Model::load("HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0", &LoadOptions::new())?;
//! let question = [Message::user("What is the capital of France?")];
//!
//! let reply = model.chat(&question, &ReplyOptions::new())?;
//! println!("{}", reply.text);
//!
//! for delta in model.stream(&question, &ReplyOptions::new().temperature(0.7).seed(1))? {
//!     print!("{}", delta?.text);
//! }
//! # Ok::<(), chaski::Error>(())
//! ```
//!
//! A model that sees or hears takes files with a message:
//!
//! ```no_run
//! # use chaski::{LoadOptions, Message, Model, ReplyOptions};
//! let model = Model::load("HuggingFaceTB/SmolVLM-256M-Instruct", &LoadOptions::new())?;
//! let question = Message::user("What is in this picture?").image(std::fs::read("photo.jpg")?);
//! println!("{}", model.chat(&[question], &ReplyOptions::new())?.text);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! An agent gives the model tools, and answers its calls until there are none:
//!
//! ```no_run
//! # use chaski::{LoadOptions, Message, Model, ReplyOptions, Tool};
//! # let model = Model::load("Qwen/Qwen3-0.6B", &LoadOptions::new())?;
//! let city = r#"{"properties": {"city": {"type": "string"}}, "required": ["city"]}"#;
//! let options = ReplyOptions::new().tool(Tool::new("weather", "Today's weather in a city.", city)?);
//! let mut chat = vec![Message::user("Is it raining in Lima?")];
//! loop {
//!     let reply = model.chat(&chat, &options)?;
//!     if reply.tool_calls.is_empty() {
//!         break println!("{}", reply.text);
//!     }
//!     chat.push(Message::from(&reply));
//!     chat.extend(reply.tool_calls.iter().map(|call| Message::tool_result(call, "Dry, 19 °C")));
//! }
//! # Ok::<(), chaski::Error>(())
//! ```
//!
//! On one machine's CPU, the same prompt and options give the same reply, unless it is sampled without a seed. Threads, batch
//! size, the cache and other requests make no difference. (Some chat templates put today's date in the prompt.)
//!
//! Logs go to [`tracing`].

mod error;
mod load_options;
mod loading;
mod message;
mod model;
mod reply;
mod reply_options;
mod shared_engine;
mod tool;
mod transcript;

pub use error::{Error, ErrorKind, Result};
pub use load_options::{LoadOptions, Progress};
pub use message::Message;
pub use model::Model;
pub use reply::{Delta, FinishReason, Reply, Stream, Usage};
pub use reply_options::ReplyOptions;
pub use tool::{Tool, ToolCall, ToolCallDelta, ToolChoice};
pub use transcript::{Segment, Segments, TranscribeOptions, Transcript};
