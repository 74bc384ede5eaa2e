//! Chooses the version of OpenCL C for a device, and whether its kernels use subgroups.

/// The oldest version that has all the calls and functions that are used.
const OLDEST: (u32, u32) = (1, 2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Language {
    /// For the compiler.
    pub option: &'static str,
    pub has_subgroups: bool,
}

impl Language {
    /// From the device's version, its compiler's and its extensions, as it names them. `None` if it is too old.
    pub fn choose(version: &str, c_version: &str, extensions: &str, wants_subgroups: bool) -> Option<Self> {
        let (version, c_version) = (number(version, "OpenCL ")?, number(c_version, "OpenCL C ")?);
        let has = |wanted| wants_subgroups && extensions.split(' ').any(|extension| extension == wanted);
        // A device of 3.0 names only the newest language that it has all of, which may be 1.2.
        let newer = match (version, c_version) {
            ((3.., _), _) => Some("-cl-std=CL3.0"),
            (_, (2.., _)) => Some("-cl-std=CL2.0"),
            _ => None,
        };
        // Only Intel's extension brings its functions to 1.2.
        let has_subgroups = has("cl_intel_subgroups") || has("cl_khr_subgroups") && newer.is_some();
        let option = newer.filter(|_| has_subgroups).unwrap_or("-cl-std=CL1.2");
        (version.min(c_version) >= OLDEST).then_some(Self { option, has_subgroups })
    }
}

/// The major and minor version after `prefix`. A space and anything else may follow them.
fn number(text: &str, prefix: &str) -> Option<(u32, u32)> {
    let (major, minor) = text.strip_prefix(prefix)?.split(' ').next()?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subgroups_are_used_only_with_a_language_that_has_them() {
        let (khronos, intel) = ("cl_khr_fp16 cl_khr_subgroups ", "cl_intel_subgroups");
        for (version, c_version, extensions, expected) in [
            ("OpenCL 3.0 CUDA", "OpenCL C 1.2 ", "cl_khr_fp64", Some(("1.2", false))),
            ("OpenCL 3.0 NEO ", "OpenCL C 1.2 ", khronos, Some(("3.0", true))),
            ("OpenCL 2.0 ", "OpenCL C 2.0 ", khronos, Some(("2.0", true))),
            ("OpenCL 2.1", "OpenCL C 1.2", khronos, Some(("1.2", false))),
            ("OpenCL 1.2 ", "OpenCL C 1.2 ", khronos, Some(("1.2", false))),
            ("OpenCL 1.2 ", "OpenCL C 1.2 ", intel, Some(("1.2", true))),
            ("OpenCL 1.1 Mesa 22.3.6", "OpenCL C 1.1 ", "", None),
            ("OpenCL 1.2", "OpenCL C 1.1", "", None),
        ] {
            let chosen = |wants_subgroups| {
                let language = Language::choose(version, c_version, extensions, wants_subgroups)?;
                Some((language.option.strip_prefix("-cl-std=CL")?, language.has_subgroups))
            };
            assert_eq!(chosen(true), expected, "{version} {c_version} {extensions}");
            assert_eq!(chosen(false), expected.and(Some(("1.2", false))), "{version} {c_version} {extensions}");
        }
    }
}
