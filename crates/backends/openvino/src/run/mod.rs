//! The back end: cuts a step into runs, and gives each to a compiled model.

mod compiler;
mod inputs;
mod pass;
mod shape;
mod states;
mod window;

use chaski_graph::{Backend, Batch, CacheTypes, Error, Graph, Output, Outputs, PageId, PageKind, Part, Result};
use compiler::{Compiler, Program};
use inputs::Places;
use pass::Pass;
use shape::Shape;
use states::States;
use window::Window;

use crate::runtime::{Device, Request};
use crate::translate::Sizes;
use crate::{Mode, Settings};

/// Each static model holds the weights, so the least recently used goes when there are more than this.
const MOST_PROGRAMS: usize = 4;

/// How to load a graph.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// What the user has chosen.
    pub settings: Settings,
    /// How keys and values are stored.
    pub cache_types: CacheTypes,
    /// The most places that one sequence takes in the cache. A static model always reads so many.
    pub context_len: usize,
    /// For the CPU plugin; zero leaves it the choice.
    pub threads: usize,
    /// For op tests: a GPU computes in f32 too, and nothing is kept on disk.
    pub is_test: bool,
}

/// Where keys and values are.
enum Cache {
    None,
    Window(Window),
    States(States),
}

impl Cache {
    fn window(&mut self) -> Result<&mut Window> {
        let Self::Window(window) = self else { return Err(Error::Unsupported("the model has no pages".to_owned())) };
        Ok(window)
    }
}

struct OpenVino {
    graph: Graph,
    compiler: Compiler,
    is_static: bool,
    shape: Shape,
    /// The most recently used last.
    programs: Vec<Program>,
    cache: Cache,
    /// By [`Output`].
    outputs: [Vec<f32>; 2],
}

/// Translates all of `graph`, and compiles it for `device` or finds it compiled.
pub fn load(device: &Device, graph: &Graph, options: Options) -> Result<Box<dyn Backend>> {
    let mode = options.settings.mode_on(device.target.plugin);
    let shape = Shape::of(graph);
    if shape.has_cache && !shape.is_divisible && mode != Mode::Dynamic {
        let cause = "has a cache beside ops that need all rows at once";
        return Err(Error::Unsupported(format!("the model {cause}; use --openvino-mode dynamic")));
    }

    let options = Options { cache_types: shape.cache_types(options.cache_types), ..options };
    let cache = match mode {
        _ if !shape.has_cache => Cache::None,
        Mode::Dynamic => Cache::Window(Window::growing()),
        Mode::Static => Cache::Window(Window::fixed(options.context_len)),
        Mode::Stateful => Cache::States(States::new(options.cache_types)?),
    };
    let compiler = Compiler::new(device, graph, options, matches!(cache, Cache::States(_)))?;
    let (is_static, programs, outputs) = (mode == Mode::Static, Vec::new(), Default::default());
    let mut backend = OpenVino { graph: graph.clone(), compiler, is_static, shape, programs, cache, outputs };
    // What a static encoder is compiled for depends on its inputs.
    let sizes = match &backend.cache {
        _ if !is_static => vec![Sizes::default()],
        Cache::Window(window) => pass::usual_sizes().map(|sizes| window.sized(sizes)).into(),
        _ => Vec::new(),
    };
    sizes.into_iter().try_for_each(|sizes| backend.ready(sizes))?;
    if let (Cache::Window(window), Some(program)) = (&mut backend.cache, backend.programs.last()) {
        window.hold(&program.feeds)?;
    }
    Ok(Box::new(backend))
}

impl OpenVino {
    /// Makes the model of these sizes the last of the programs.
    fn ready(&mut self, sizes: Sizes) -> Result<()> {
        if let Some(found) = self.programs.iter().position(|program| program.sizes == sizes) {
            self.programs[found..].rotate_left(1);
            return Ok(());
        }
        self.programs.drain(..self.programs.len().saturating_sub(MOST_PROGRAMS - 1));
        self.programs.push(self.compiler.compile(&self.graph, sizes)?);
        Ok(())
    }

    fn run(&mut self, pass: &Pass) -> Result<()> {
        let mut sizes = match self.cache {
            // Padding would stay in the variables.
            Cache::States(_) => pass.least_sizes(),
            _ if self.is_static => pass.static_sizes(self.shape.multiple),
            _ => pass.dynamic_sizes(self.shape.multiple),
        };
        if let Cache::Window(window) = &mut self.cache {
            window.show(pass.pages())?;
            sizes = window.sized(sizes);
        }
        self.ready(if self.is_static { sizes } else { Sizes::default() })?;
        let Program { compiled, request, feeds, .. } = self.programs.last_mut().expect("one is ready");

        let (graph, outputs) = (&self.graph, &mut self.outputs);
        let is_stateful = matches!(self.cache, Cache::States(_));
        let mut take_outputs = |request: &mut Request, first_result: usize| {
            let made = [Output::Logits, Output::Embeddings].into_iter().zip(&mut *outputs);
            let made = made.filter_map(|(output, values)| Some((&graph[graph.output(output)?], values)));
            (first_result..).zip(made).try_for_each(|(result, (node, values))| {
                let len = pass.range(node.rows).len() * node.width;
                request.read_result(result, |bytes| values.extend(&bytemuck::cast_slice(bytes)[..len]))?;
                // A request is kept for as long as its sequence is.
                if is_stateful && len > node.width { request.shrink_result(result, node.width) } else { Ok(()) }
            })
        };
        match &mut self.cache {
            Cache::None => {
                let mut filled = inputs::fill(feeds, pass, &sizes, Places::None, self.is_static)?;
                request.run(&mut inputs::join(&mut filled, []))?;
                take_outputs(request, 0)
            }
            Cache::Window(window) => {
                let mut filled = inputs::fill(feeds, pass, &sizes, Places::Window(window), self.is_static)?;
                request.run(&mut inputs::join(&mut filled, window.planes()))?;
                let planes = window.store(request, pass)?;
                take_outputs(request, planes)
            }
            Cache::States(states) => states.advance(compiled, pass, sizes, |request, sizes| {
                let mut filled = inputs::fill(feeds, pass, &sizes, Places::State, false)?;
                request.run(&mut inputs::join(&mut filled, []))?;
                take_outputs(request, 0)
            }),
        }
    }
}

impl Backend for OpenVino {
    /// A model runs whole, so all the work is in the last part.
    fn submit_part(&mut self, batch: &Batch, part: &Part) -> Result<()> {
        self.outputs.iter_mut().for_each(Vec::clear);
        if !part.is_last(&self.graph, batch) {
            return Ok(());
        }
        let passes = match self.cache {
            Cache::States(_) => Pass::by_sequence(batch),
            Cache::Window(_) if self.is_static => Pass::in_chunks(batch),
            Cache::Window(_) if self.shape.is_divisible => Pass::in_groups(batch),
            _ => vec![Pass::whole(batch)],
        };
        passes.iter().try_for_each(|pass| self.run(pass))
    }

    fn outputs(&mut self) -> Outputs<'_> {
        let [logits, embeddings] = &mut self.outputs;
        Outputs { logits, embeddings }
    }

    fn has_pages(&self) -> bool {
        !matches!(self.cache, Cache::States(_))
    }

    fn copy_page(&mut self, kind: PageKind, from: PageId, to: PageId) -> Result<()> {
        if kind != PageKind::Tokens {
            return Ok(());
        }
        match &mut self.cache {
            Cache::None => Ok(()),
            Cache::Window(window) => window.copy(from, to),
            Cache::States(_) => Err(Error::Unsupported("a stateful model cannot copy a part of its cache".to_owned())),
        }
    }

    fn page_bytes(&self, kind: PageKind) -> Option<usize> {
        if kind != PageKind::Tokens {
            return Some(0);
        }
        if let Cache::Window(window) = &self.cache { Some(window.page_bytes()) } else { None }
    }

    fn export_page(&mut self, kind: PageKind, page: PageId, bytes: &mut [u8]) -> Result<()> {
        if kind != PageKind::Tokens {
            return Ok(());
        }
        self.cache.window().map(|window| window.export(page, bytes))
    }

    fn import_page(&mut self, kind: PageKind, page: PageId, bytes: &[u8]) -> Result<()> {
        if kind != PageKind::Tokens {
            return Ok(());
        }
        self.cache.window()?.import(page, bytes)
    }
}
