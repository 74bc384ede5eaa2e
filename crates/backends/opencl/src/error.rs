//! Puts OpenCL's error codes into words.

use chaski_graph::Error;
use opencl3::error_codes::{
    CL_DEVICE_NOT_AVAILABLE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_INVALID_BUFFER_SIZE,
    CL_INVALID_COMMAND_QUEUE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES,
    CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED,
};

/// For a call that lists devices.
pub fn missing(error: ClError) -> Error {
    Error::Device(match error.0 {
        DLOPEN_RUNTIME_LOAD_FAILED => {
            "the OpenCL library is not installed; install your GPU's OpenCL driver".to_owned()
        }
        CL_PLATFORM_NOT_FOUND_KHR => "no OpenCL driver is installed; install your GPU's".to_owned(),
        _ => format!("the OpenCL driver cannot list its devices ({error}); install it again"),
    })
}

/// For a call on the device of this name.
pub fn failed(name: &str, error: ClError) -> Error {
    match error.0 {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_INVALID_BUFFER_SIZE | CL_OUT_OF_HOST_MEMORY => {
            Error::DeviceFull(name.to_owned())
        }
        // Drivers use these for a device that has been reset or removed.
        CL_DEVICE_NOT_AVAILABLE
        | CL_INVALID_COMMAND_QUEUE
        | CL_OUT_OF_RESOURCES
        | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => {
            Error::DeviceLost { name: name.to_owned(), cause: error.to_string() }
        }
        _ => Error::Device(format!("the OpenCL driver of {name} failed ({error}); update it, or use another --device")),
    }
}
