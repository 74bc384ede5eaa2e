//! Finds the adapters, and opens one when it is first used.

mod queue;
mod session;

use std::sync::Arc;

use chaski_gpu::{Device, Info, Kind, Queue, SharedSession, uses_subgroups};
use chaski_graph::{Error, Result};
use pollster::block_on;
use wgpu::{Adapter, Backends, DeviceType, Features, Instance, InstanceDescriptor, InstanceFlags};

use self::queue::WebGpuQueue;
use self::session::Session;

struct WebGpu {
    adapter: Adapter,
    info: Info,
    session: SharedSession<Session>,
}

/// The adapters of every API that the system has.
pub fn devices() -> Result<Vec<Arc<dyn Device>>> {
    let adapters = adapters();
    if adapters.is_empty() {
        return Err(Error::Device("no Vulkan, Metal or DX12 driver is installed; install your GPU's".to_owned()));
    }
    let device =
        |adapter| Arc::new(WebGpu { info: describe(&adapter), adapter, session: SharedSession::default() }) as _;
    Ok(adapters.into_iter().map(device).collect())
}

fn adapters() -> Vec<Adapter> {
    let descriptor =
        InstanceDescriptor { flags: InstanceFlags::empty(), ..InstanceDescriptor::new_without_display_handle() };
    block_on(Instance::new(descriptor.with_env()).enumerate_adapters(Backends::PRIMARY))
}

fn describe(adapter: &Adapter) -> Info {
    let (about, limits) = (adapter.get_info(), adapter.limits());
    Info {
        driver: format!("{:?} {} {}", about.backend, about.driver, about.driver_info).trim().to_owned(),
        name: about.name,
        kind: match about.device_type {
            DeviceType::DiscreteGpu => Kind::Discrete,
            DeviceType::IntegratedGpu | DeviceType::VirtualGpu | DeviceType::Other => Kind::Integrated,
            DeviceType::Cpu => Kind::Software,
        },
        memory: memory(adapter),
        max_buffer: limits.max_buffer_size,
        max_binding: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) / 16 * 16,
        has_subgroups: uses_subgroups() && adapter.features().contains(Features::SUBGROUP),
    }
}

/// WebGPU does not tell, but Vulkan does: what other programs leave of its largest heap on the device. Past that,
/// some drivers page to the system's memory, and do not refuse.
#[cfg(not(target_vendor = "apple"))]
fn memory(adapter: &Adapter) -> Option<u64> {
    use ash::vk;
    let mut budgets = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    // SAFETY: the handles are only asked questions that they know, and the adapter that owns them is borrowed meanwhile.
    let properties = unsafe {
        let adapter = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let (instance, device) = (adapter.shared_instance(), adapter.raw_physical_device());
        if instance.instance_api_version() >= vk::API_VERSION_1_1
            && adapter.physical_device_capabilities().supports_extension(ash::ext::memory_budget::NAME)
        {
            let mut answer = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budgets);
            instance.raw_instance().get_physical_device_memory_properties2(device, &mut answer);
        }
        instance.raw_instance().get_physical_device_memory_properties(device)
    };
    let heaps = properties.memory_heaps_as_slice().iter().zip(budgets.heap_budget);
    let local = heaps.filter(|(heap, _)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    local.map(|(heap, budget)| if budget > 0 { budget } else { heap.size }).max()
}

/// Metal gives more than this, and then swaps.
#[cfg(target_vendor = "apple")]
fn memory(adapter: &Adapter) -> Option<u64> {
    use objc2_metal::MTLDevice;
    // SAFETY: the handle is only asked a question, and the adapter that owns it is borrowed meanwhile.
    Some(unsafe { adapter.as_hal::<wgpu::hal::api::Metal>() }?.raw_device().recommendedMaxWorkingSetSize())
}

impl Device for WebGpu {
    fn info(&self) -> &Info {
        &self.info
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(WebGpuQueue::new(self.session()?)))
    }
}

impl WebGpu {
    fn session(&self) -> Result<Arc<Session>> {
        let open = || Session::open(&self.adapter, self.info.clone());
        self.session.get(Session::is_lost, open)
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use chaski_gpu::BufferId;

    use super::*;

    #[test]
    #[ignore = "needs a Vulkan, Metal or DX12 driver, such as lavapipe"]
    fn a_lost_device_is_an_error_and_the_next_queue_has_a_new_one() {
        let adapter = adapters().remove(0);
        let device = WebGpu { info: describe(&adapter), adapter, session: SharedSession::default() };
        let step = |queue: &mut Box<dyn Queue>| {
            queue.allocate(BufferId::READBACK, 16)?;
            queue.submit(&[], 16)?;
            block_on(poll_fn(|context| queue.poll(context, &mut |read| assert_eq!(read, [0.0; 4]))))
        };
        let mut queue = device.queue().unwrap();
        step(&mut queue).unwrap();
        device.session().unwrap().device.destroy();
        for _ in 0..2 {
            let error = step(&mut queue).unwrap_err();
            assert!(matches!(error, Error::DeviceLost { .. }), "{error}");
        }
        step(&mut device.queue().unwrap()).unwrap();
    }
}
