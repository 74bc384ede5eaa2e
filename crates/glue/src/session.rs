//! A conversation with one client, which has at most one model and one job.

use chaski_api::{Operation, op_tests};

use crate::job::Job;
use crate::load::{Model, Plan};
use crate::wording::for_client;
use crate::{
    CompletionRequest, CompletionResponse, DecodeError, EmbeddingRequest, EmbeddingResponse, ErrorEvent, Host,
    LoadRequest, LoadResponse, Message, OpTestRequest, OpTestResponse, RerankRequest, RerankResponse, ResultResponse,
    load, request,
};

/// Answers each message with one message. Whatever goes wrong, it goes on.
pub struct Session<H> {
    host: H,
    model: Option<Model>,
    job: Option<Job>,
}

/// What `erro_evt` reports.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Load(#[from] load::Error),
    #[error("{0} is an answer; send a message whose id ends in _req")]
    NoRequest(&'static str),
    #[error("no model is loaded; send load_req first")]
    NoModel,
    #[error("no job is running; send cmpl_req, embd_req or rrnk_req first")]
    NoJob,
}

impl<H: Host> Session<H> {
    /// It starts without a model.
    pub fn new(host: H) -> Self {
        Self { host, model: None, job: None }
    }

    /// The answer to one message. This waits for nothing but a back end's device.
    pub async fn handle(&mut self, message: &[u8]) -> Vec<u8> {
        let answer = self.answer(message).await;
        answer.unwrap_or_else(|error| ErrorEvent { message: for_client(&error) }.into()).encode()
    }

    async fn answer(&mut self, message: &[u8]) -> Result<Message, Error> {
        Ok(match Message::decode(message)? {
            Message::LoadRequest(request) => self.load(request).await?.into(),
            Message::CompletionRequest(CompletionRequest { is_chat, data_json, files }) => {
                self.start(if is_chat { Operation::Chat } else { Operation::Completion }, &data_json, files)?;
                CompletionResponse { success: true }.into()
            }
            Message::EmbeddingRequest(EmbeddingRequest { data_json, files }) => {
                self.start(Operation::Embedding, &data_json, files)?;
                EmbeddingResponse { success: true }.into()
            }
            Message::RerankRequest(RerankRequest { data_json }) => {
                self.start(Operation::Rerank, &data_json, Vec::new())?;
                RerankResponse { success: true }.into()
            }
            Message::ResultRequest(_) => self.poll().await?.into(),
            Message::OpTestRequest(OpTestRequest { args }) => {
                let threads = self.model.as_ref().map_or(0, |model| model.service.about().threads);
                let retcode = op_tests(&args, threads, |line| self.host.print(line)).await;
                OpTestResponse { retcode, success: retcode == 0 }.into()
            }
            other => return Err(Error::NoRequest(other.id())),
        })
    }

    async fn load(&mut self, request: LoadRequest) -> Result<LoadResponse, Error> {
        let plan = Plan::new(request, &self.host)?;
        // There may be room for only one model.
        (self.job, self.model) = (None, None);
        let (model, description) = plan.load(&self.host).await?;
        self.model = Some(model);
        Ok(description)
    }

    /// A request that is refused makes a job too, since only `gres_res` can tell wllama's client why.
    fn start(&mut self, operation: Operation, json: &str, files: Vec<Vec<u8>>) -> Result<(), Error> {
        let Model { service, engine } = self.model.as_mut().ok_or(Error::NoModel)?;
        engine.cancel(|_| true);
        let body = request::body(service, operation, json, files);
        let answer = body.and_then(|body| service.perform(operation, &body, &self.host.arrival()));
        self.job = Some(Job::new(operation, answer, engine));
        Ok(())
    }

    async fn poll(&mut self) -> Result<ResultResponse, Error> {
        let engine = &mut self.model.as_mut().ok_or(Error::NoModel)?.engine;
        let response;
        (response, self.job) = self.job.take().ok_or(Error::NoJob)?.advance(engine, &self.host).await;
        Ok(response)
    }
}
