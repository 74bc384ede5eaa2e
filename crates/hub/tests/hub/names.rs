//! Which file a MODEL argument leads to, and how the environment is read.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use chaski_hub::{Hub, Settings};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::files::write;
use crate::world::{World, assert_fails};

const ZOO: &[&str] = &[
    "README.md",
    "BF16/M-BF16-00001-of-00002.gguf",
    "BF16/M-BF16-00002-of-00002.gguf",
    "M-IQ4_XS.gguf",
    "M-Q4_0.gguf",
    "M-Q4_0_4_4.gguf",
    "M-Q4_K_M.gguf",
    "M-Q6_K.gguf",
    "M-Q6_K_L.gguf",
    "M-UD-Q4_K_XL.gguf",
    "Q8_0/weights é.gguf",
    "M-f16.imatrix.gguf",
    "imatrix_unsloth.gguf",
    "eagle3-M-Q8_0.gguf",
    "MTP/M-F16-MTP.gguf",
    "mmproj-F16.gguf",
    "mmproj-M-Q4_K_M.gguf",
];

#[test]
fn a_type_or_a_pasted_link_picks_the_file() {
    let world = World::new();
    let commit = world.server.publish_names("o/r", ZOO);
    for (model, file) in [
        ("o/r", "M-Q4_K_M.gguf"),
        ("o/r:", "M-Q4_K_M.gguf"),
        ("o/r:q4_k_m", "M-Q4_K_M.gguf"),
        ("o/r:Q4_0\r\n", "M-Q4_0.gguf"),
        ("o/r:Q6_K", "M-Q6_K.gguf"),
        ("o/r:Q6_K_L", "M-Q6_K_L.gguf"),
        ("o/r:iq4_xs", "M-IQ4_XS.gguf"),
        ("o/r:UD-Q4_K_XL", "M-UD-Q4_K_XL.gguf"),
        ("o/r:Q4_K_XL", "M-UD-Q4_K_XL.gguf"),
        ("o/r:Q8_0", "Q8_0/weights é.gguf"),
        ("o/r:M-Q4_0_4_4.gguf", "M-Q4_0_4_4.gguf"),
        ("hf.co/o/r:Q6_K", "M-Q6_K.gguf"),
        (&format!("o/r@{commit}:Q6_K"), "M-Q6_K.gguf"),
        ("https://huggingface.co/o/r/", "M-Q4_K_M.gguf"),
        ("https://huggingface.co/o/r:Q4_0", "M-Q4_0.gguf"),
        ("https://huggingface.co/o/r/tree/main#files", "M-Q4_K_M.gguf"),
        ("https://huggingface.co/o/r/tree/main/BF16", "BF16/M-BF16-00001-of-00002.gguf"),
        ("https://huggingface.co/o/r?show_file_info=M-Q6_K.gguf", "M-Q6_K.gguf"),
        ("https://huggingface.co/o/r/blob/main/Q8_0/weights%20%C3%A9.gguf", "Q8_0/weights é.gguf"),
        ("huggingface.co/o/r/resolve/main/M-Q4_0.gguf?download=true", "M-Q4_0.gguf"),
        ("hf.co/o/r/blob/main/BF16/M-BF16-00002-of-00002.gguf", "BF16/M-BF16-00001-of-00002.gguf"),
    ] {
        assert_eq!(String::from_utf8(world.read(model)).unwrap(), file, "{model}");
    }
    let first_part = world.hub().resolve("o/r:bf16").unwrap();
    assert!(first_part.with_file_name("M-BF16-00002-of-00002.gguf").is_file());
    let choices = "BF16, IQ4_XS, Q4_0, Q4_0_4_4, Q4_K_M, Q6_K, Q6_K_L, UD-Q4_K_XL, Q8_0";
    for absent in ["F16", "Q4_K", "Q4_XS", "imatrix"] {
        assert_fails(world.hub().resolve(format!("o/r:{absent}")), &[&format!("o/r: has no {absent} file"), choices]);
    }
}

#[test]
fn publishers_spell_types_in_many_ways() {
    let world = World::new();
    let cases: &[(&str, &[&str], &str)] = &[
        (":mxfp4", &["m-F16.gguf", "m-MXFP4.gguf"], "m-MXFP4.gguf"),
        (":MXFP4", &["m-Q8_0.gguf", "m-MXFP4_MOE.gguf"], "m-MXFP4_MOE.gguf"),
        (":MXFP4_MOE", &["m-Q8_0.gguf", "m-MXFP4_MOE.gguf"], "m-MXFP4_MOE.gguf"),
        (":NVFP4", &["m-NVFP4-Q8_0.gguf", "m-NVFP4.gguf"], "m-NVFP4.gguf"),
        (":F8_E4M3", &["m_Q8_0.gguf", "m_f8_e4m3.gguf"], "m_f8_e4m3.gguf"),
        (":TQ1_0", &["m-Q1_0.gguf", "m-UD-TQ1_0.gguf"], "m-UD-TQ1_0.gguf"),
        ("", &["m-IQ2_XXS.gguf", "m-IQ4_XS.gguf", "m-BF16.gguf"], "m-IQ4_XS.gguf"),
        ("", &["m-MXFP4_MOE.gguf", "m-BF16.gguf"], "m-MXFP4_MOE.gguf"),
        ("", &["m-UD-IQ1_S.gguf", "m-UD-Q4_K_XL.gguf", "m-Q8_0.gguf"], "m-UD-Q4_K_XL.gguf"),
        (":F16", &["m-bf16.gguf", "m-fp16.gguf"], "m-fp16.gguf"),
        (":Q8_0", &["m.Q4_0.gguf", "m.Q8_0.gguf"], "m.Q8_0.gguf"),
        (":Q4_0", &["m_q4_0-it.gguf", "m_q8_0-it.gguf"], "m_q4_0-it.gguf"),
        (":BF16", &["M-BF16-Q4_0.gguf", "M-BF16-BF16.gguf"], "M-BF16-BF16.gguf"),
        (":Q2_K", &["m-Q2_K-imatrix.gguf", "m-imatrix.gguf"], "m-Q2_K-imatrix.gguf"),
        (":Q2_K", &["m-i1-Q2_K.gguf", "m-Q2_K.gguf"], "m-Q2_K.gguf"),
        (":Q2_K", &["m-q2_k-00001-of-00002.gguf", "m-q2_k-00002-of-00002.gguf", "m-q2_k.gguf"], "m-q2_k.gguf"),
        ("", &["m-mtp-Q8_0.gguf", "mtp-m-Q4_0.gguf"], "m-mtp-Q8_0.gguf"),
        (":small", &["m-small.gguf", "m-smaller.gguf"], "m-small.gguf"),
        ("", &["model.gguf", "mmproj-Q8_0.gguf"], "model.gguf"),
        ("", &["m-IQ2_S.gguf", "m-F16.gguf", "m-Q8_0.gguf"], "m-Q8_0.gguf"),
    ];
    for (index, (tag, files, expected)) in cases.iter().enumerate() {
        world.server.publish_names(&format!("o/r{index}"), files);
        assert_eq!(String::from_utf8(world.read(&format!("o/r{index}{tag}"))).unwrap(), *expected);
    }
}

#[test]
fn a_repo_without_one_clear_model_says_so() {
    let world = World::new();
    world.server.publish_names("o/two", &["m-7b-Q4_0.gguf", "m-13b-Q4_0.gguf"]);
    assert_fails(world.hub().resolve("o/two:Q4_0"), &["several files", "m-13b-Q4_0.gguf, m-7b-Q4_0.gguf"]);
    world.server.publish_names("o/none", &["config.json", "pytorch_model.bin", "mmproj-F16.gguf"]);
    assert_fails(world.hub().resolve("o/none"), &["o/none", "neither GGUF files nor safetensors"]);
    world.server.publish_names("o/gap", &["m-Q4_0-00001-of-00002.gguf"]);
    assert_fails(world.hub().resolve("o/gap"), &["m-Q4_0-00002-of-00002.gguf is missing"]);
    assert_eq!(world.server.take_requests("/resolve/").len(), 0);
}

#[test]
fn local_paths_never_reach_the_hub() {
    let world = World::new();
    let file = world.home.path().join("my models/m-Q4_0.gguf");
    let shown = file.display().to_string();
    for model in
        ["./x.gguf", "models/x.gguf", "models/X.GGUF:Q8_0", "../x", "./x", "~/x", "x", "a/b/c", r"C:\x", &shown]
    {
        assert_fails(world.hub().resolve(model), &[&format!("{model}: no such file or folder")]);
    }
    assert_fails(world.hub().resolve(""), &["empty"]);
    assert_fails(world.hub().resolve("hf.co/o"), &["not the address of a model repo"]);
    write(&file, b"GGUF");
    assert_eq!(world.hub().resolve(&file).unwrap(), file);
    assert_eq!(world.hub().resolve(format!("{}:q4_0", file.parent().unwrap().display())).unwrap(), file);
    assert_fails(world.hub().resolve(format!("{shown}:Q8_0")), &["chaski convert"]);
    assert_fails(world.hub().remove(&file), &["your own files"]);
    assert_fails(world.hub().remove(file.parent().unwrap()), &["not in the cache"]);
    assert_eq!(fs::read(&file).unwrap(), b"GGUF");
    assert_eq!(world.server.take_requests("").len(), 0);
}

#[test]
fn a_clone_without_git_lfs_is_named() {
    let world = World::new();
    let (hub, folder) = (world.hub(), world.home.path().join("clone"));
    for name in ["m-Q4_0.gguf", "mmproj-F16.gguf"] {
        write(&folder.join(name), b"version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\nsize 1\r\n");
    }
    let file = folder.join("m-Q4_0.gguf");
    for outcome in
        [hub.resolve(&file), hub.resolve(&folder), hub.resolve_projector(&folder), hub.resolve_adapter(&file, &file)]
    {
        assert_fails(outcome, &[".gguf: is a git-LFS pointer", "git lfs pull"]);
    }
}

#[test]
fn the_environment_is_read_as_huggingface_hub_reads_it() {
    let read = |variables: &[(&str, &str)]| {
        let lookup =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| OsString::from(value));
        Settings::from_variables(lookup).unwrap()
    };
    let home = tempfile::tempdir().unwrap();
    write(&home.path().join("token"), b"\xef\xbb\xbfhf_file\r\n");
    let hf_home = ("HF_HOME", home.path().to_str().unwrap());

    assert_eq!(read(&[("XDG_CACHE_HOME", "/x"), ("HF_HOME", "")]).hub_cache, Path::new("/x/huggingface/hub"));
    assert_eq!(read(&[("XDG_CACHE_HOME", "/x"), hf_home]).hub_cache, home.path().join("hub"));
    assert_eq!(read(&[hf_home]).own_cache, home.path().join("assets/chaski"));
    assert_eq!(read(&[hf_home, ("HF_HUB_CACHE", "~/c")]).hub_cache, std::env::home_dir().unwrap().join("c"));
    assert_eq!(read(&[hf_home, ("HF_TOKEN", "")]).token.unwrap(), "hf_file");
    assert_eq!(read(&[hf_home, ("HF_TOKEN", "hf_variable\n")]).token.unwrap(), "hf_variable");
    assert_eq!(
        ["1", "true", "0", ""].map(|value| read(&[hf_home, ("HF_HUB_OFFLINE", value)]).offline),
        [true, true, false, false]
    );
    assert!(read(&[hf_home, ("TRANSFORMERS_OFFLINE", "1")]).offline);
    assert!(read(&[hf_home]).may_link && !read(&[hf_home, ("HF_HUB_DISABLE_SYMLINKS", "1")]).may_link);
    assert_eq!(read(&[hf_home, ("HUGGINGFACE_ASSETS_CACHE", "/a")]).own_cache, Path::new("/a/chaski"));
    assert_eq!(read(&[hf_home, ("HUGGING_FACE_HUB_TOKEN", "hf_old")]).token.unwrap(), "hf_old");
    assert_eq!(read(&[hf_home, ("HF_TOKEN", "hf_new"), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")]).token, None);
    assert_fails(Hub::new(read(&[hf_home, ("HF_ENDPOINT", "mirror")])).map(drop), &["HF_ENDPOINT", "mirror"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_unknown_name_fails_offline_and_writes_nothing(
        model in r"(hf\.co/|https://hf\.co/|http://)?zz(/|\.\.|@|:|%2F|é|x|\.gguf|/blob/|-00001-of-00002){0,8}",
    ) {
        let home = tempfile::tempdir().unwrap();
        let hub = Hub::new(Settings::new(home.path())).unwrap().offline(true);
        prop_assert!(hub.resolve(&model).is_err());
        prop_assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
    }
}
