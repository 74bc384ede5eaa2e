//! Owners of the C API's objects. Nothing may be called before the library is loaded.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chaski_graph::{Error, Result};
use openvino_sys::*;

use super::export::Export;
use crate::Target;
use crate::weights::Element;

macro_rules! owners {
    ($($name:ident($object:ty, $free:ident)),*) => {$(
        pub struct $name(*mut $object);

        // SAFETY: OpenVINO's objects belong to no thread.
        unsafe impl Send for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: this is the only owner. What still needs the object holds a count of its own on it.
                unsafe { $free(self.0) }
            }
        }
    )*};
}
owners! {
    Core(ov_core_t, ov_core_free), Model(ov_model_t, ov_model_free), Tensor(ov_tensor_t, ov_tensor_free),
    RawCompiled(ov_compiled_model_t, ov_compiled_model_free), RawRequest(ov_infer_request_t, ov_infer_request_free)
}

// SAFETY: a core locks its own state.
unsafe impl Sync for Core {}
// SAFETY: so does a compiled model.
unsafe impl Sync for RawCompiled {}

/// A model that is ready for a device.
pub struct Compiled {
    raw: RawCompiled,
    /// What it was imported from. It is dropped last, since the model points into it.
    export: Option<Export>,
    has_run: AtomicBool,
}

/// Runs a compiled model, and has its own variables.
pub struct Request {
    raw: RawRequest,
    compiled: Arc<Compiled>,
}

/// What a model reads in a run. The bytes are aligned for the element.
pub struct Input<'a> {
    pub element: Element,
    pub shape: Vec<usize>,
    pub bytes: &'a mut [u8],
}

pub fn version() -> Result<String> {
    let mut version = ov_version_t { buildNumber: null(), description: null() };
    // SAFETY: it fills in two C strings, which are copied before they are freed.
    unsafe {
        check(ov_get_openvino_version(&mut version))?;
        let number = text(version.buildNumber);
        ov_version_free(&mut version);
        Ok(number)
    }
}

impl Core {
    pub fn new() -> Result<Self> {
        // SAFETY: it only writes the pointer.
        made(|core| unsafe { ov_core_create(core) }).map(Self)
    }

    pub fn devices(&self) -> Result<Vec<String>> {
        let mut list = ov_available_devices_t { devices: null_mut(), size: 0 };
        // SAFETY: it fills in `size` C strings, which are copied before they are freed.
        unsafe {
            check(ov_core_get_available_devices(self.0, &mut list))?;
            let names = (0..list.size).map(|index| text(*list.devices.add(index))).collect();
            ov_available_devices_free(&mut list);
            Ok(names)
        }
    }

    pub fn property(&self, target: Target, key: &str) -> Result<String> {
        let (target, key) = (c_string(target), c_string(key));
        // SAFETY: it makes a C string, which is copied before it is freed.
        unsafe {
            let made = made(|value| ov_core_get_property(self.0, target.as_ptr(), key.as_ptr(), value))?;
            let value = text(made);
            ov_free(made);
            Ok(value)
        }
    }

    /// It holds for the models that are compiled or imported later.
    pub fn set_property(&mut self, target: Target, key: &str, value: &str) -> Result<()> {
        let [target, key, value] = [c_string(target), c_string(key), c_string(value)];
        // SAFETY: the C strings outlive the call. The function is variadic, which matters only where nothing is loaded.
        check(unsafe { ov_core_set_property(self.0, target.as_ptr(), key.as_ptr(), value.as_ptr()) })
    }

    /// `fill` writes the weights, into a zeroed buffer that OpenVINO keeps for as long as it needs it.
    pub fn compile(
        &self,
        target: Target,
        xml: &str,
        weight_bytes: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Arc<Compiled>> {
        let (target, weights) = (c_string(target), Tensor::new(Element::U8, &[weight_bytes])?);
        let (start, len) = weights.memory()?;
        // SAFETY: the tensor is new, so nothing else reads its bytes, and they are initialised first.
        fill(unsafe {
            start.write_bytes(0, len);
            std::slice::from_raw_parts_mut(start, len)
        })?;
        // SAFETY: the text is copied, and the model shares the tensor's ownership. No properties follow.
        unsafe {
            let read =
                |model| ov_core_read_model_from_memory_buffer(self.0, xml.as_ptr().cast(), xml.len(), weights.0, model);
            let model = Model(made(read)?);
            let raw = made(|compiled| ov_core_compile_model(self.0, model.0, target.as_ptr(), 0, compiled))?;
            Ok(Compiled::new(raw, None))
        }
    }

    pub fn import(&self, target: Target, export: Export) -> Result<Arc<Compiled>> {
        let (target, bytes) = (c_string(target), export.model());
        // SAFETY: the bytes are whole as OpenVINO wrote them, and stay mapped for as long as the model lives.
        let import = |compiled| unsafe {
            ov_core_import_model(self.0, bytes.as_ptr().cast(), bytes.len(), target.as_ptr(), compiled)
        };
        Ok(Compiled::new(export.while_copying(|| made(import))?, Some(export)))
    }
}

impl Compiled {
    fn new(raw: *mut ov_compiled_model_t, export: Option<Export>) -> Arc<Self> {
        Arc::new(Self { raw: RawCompiled(raw), export, has_run: AtomicBool::new(false) })
    }

    pub fn export(&self, path: &str) -> Result<()> {
        let path = c_string(path);
        // SAFETY: the C string outlives the call.
        check(unsafe { ov_compiled_model_export_model(self.raw.0, path.as_ptr()) })
    }

    /// One whose variables are empty.
    pub fn request(self: &Arc<Self>) -> Result<Request> {
        // SAFETY: it only writes the pointer.
        let raw = made(|request| unsafe { ov_compiled_model_create_infer_request(self.raw.0, request) })?;
        Ok(Request { raw: RawRequest(raw), compiled: self.clone() })
    }
}

impl Request {
    /// Runs the model on `inputs`, without copying them.
    ///
    /// They must be all of its inputs, since it goes on pointing at those of the run before.
    pub fn run(&mut self, inputs: &mut [Input]) -> Result<()> {
        let mut count = 0;
        // SAFETY: it only writes the count.
        check(unsafe { ov_compiled_model_inputs_size(self.compiled.raw.0, &mut count) })?;
        assert_eq!(inputs.len(), count);
        for (index, Input { element, shape, bytes }) in inputs.iter_mut().enumerate() {
            assert_eq!(bytes.len(), element.bytes_for(shape.iter().product()));
            let mut dims = Vec::from_iter(shape.iter().map(|&len| len as i64));
            let (element, shape) =
                (c_element(*element), ov_shape_t { rank: dims.len() as i64, dims: dims.as_mut_ptr() });
            // SAFETY: the bytes fill the shape, and are borrowed until the run has ended. The next run replaces them.
            unsafe {
                let wrap = |tensor| ov_tensor_create_from_host_ptr(element, shape, bytes.as_mut_ptr().cast(), tensor);
                let tensor = Tensor(made(wrap)?);
                check(ov_infer_request_set_input_tensor_by_index(self.raw.0, index, tensor.0))?;
            }
        }
        // SAFETY: every input has just been set.
        let infer = || check(unsafe { ov_infer_request_infer(self.raw.0) });
        match &self.compiled.export {
            // The CPU plugin repacks weights when it first uses them.
            Some(export) if !self.compiled.has_run.swap(true, Ordering::Relaxed) => export.while_copying(infer),
            _ => infer(),
        }
    }

    /// Shows `read` a result of the latest run, which has succeeded. The bytes are aligned for their element.
    pub fn read_result(&self, index: usize, read: impl FnOnce(&[u8])) -> Result<()> {
        // SAFETY: it only writes the pointer.
        let tensor =
            Tensor(made(|tensor| unsafe { ov_infer_request_get_output_tensor_by_index(self.raw.0, index, tensor) })?);
        let (start, len) = tensor.memory()?;
        // On one thread, the CPU plugin reports success for a run whose kernels it could not make.
        if len == 0 {
            return Err(Error::Device("OpenVINO failed: a run gave no result; use another --device".to_owned()));
        }
        // SAFETY: the run has written these bytes, and no other can start while the request is borrowed.
        read(unsafe { std::slice::from_raw_parts(start, len) });
        Ok(())
    }

    /// Frees all but one row of a result whose rows vary. It grows again when it must.
    pub fn shrink_result(&mut self, index: usize, width: usize) -> Result<()> {
        let row = Tensor::new(Element::F32, &[1, width])?;
        // SAFETY: the request shares the tensor's ownership.
        check(unsafe { ov_infer_request_set_output_tensor_by_index(self.raw.0, index, row.0) })
    }
}

impl Tensor {
    fn new(element: Element, shape: &[usize]) -> Result<Self> {
        let mut dims = Vec::from_iter(shape.iter().map(|&len| len as i64));
        let dims = ov_shape_t { rank: dims.len() as i64, dims: dims.as_mut_ptr() };
        // SAFETY: the shape is read during the call.
        let tensor = made(|tensor| unsafe { ov_tensor_create(c_element(element), dims, tensor) });
        tensor.map(Self).map_err(|_| Error::OutOfMemory(element.bytes_for(shape.iter().product()) as u64))
    }

    fn memory(&self) -> Result<(*mut u8, usize)> {
        let mut len = 0;
        // SAFETY: they only write the length and the pointer.
        unsafe {
            check(ov_tensor_get_byte_size(self.0, &mut len))?;
            Ok((made(|start| ov_tensor_data(self.0, start))?.cast(), len))
        }
    }
}

fn c_element(element: Element) -> ov_element_type_e {
    match element {
        Element::F32 => ov_element_type_e::F32,
        Element::F16 => ov_element_type_e::F16,
        Element::BF16 => ov_element_type_e::BF16,
        Element::I32 => ov_element_type_e::I32,
        Element::I8 => ov_element_type_e::I8,
        Element::U8 => ov_element_type_e::U8,
        Element::I4 => ov_element_type_e::I4,
        Element::U4 => ov_element_type_e::U4,
    }
}

fn c_string(text: impl ToString) -> CString {
    CString::new(text.to_string()).expect("no name or path has a NUL")
}

/// # Safety
///
/// `start` is a C string.
unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller says so.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}

fn made<T>(make: impl FnOnce(*mut *mut T) -> ov_status_e) -> Result<*mut T> {
    let mut object = null_mut();
    check(make(&mut object))?;
    Ok(object)
}

fn check(status: ov_status_e) -> Result<()> {
    if status == ov_status_e::OK {
        return Ok(());
    }
    // SAFETY: the message is null, or a C string that is ours to free.
    let message = unsafe {
        let start = ov_get_last_err_msg();
        let message = if start.is_null() { format!("{status:?}") } else { text(start) };
        ov_free(start);
        message
    };
    let lines = message.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("Exception from "));
    Err(Error::Device(format!("OpenVINO failed: {}", Vec::from_iter(lines).join(" "))))
}
