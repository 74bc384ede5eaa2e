//! Media that cannot be used get an error that names the part and the cause.

use serde_json::json;

use super::{ENCODED, OMNI, asking, audio, base64, bmp, bmp_header, chat, image, linked, path, read, serve, text, wav};
use crate::serve::client::with;
use crate::serve::requests::{CHAT, NATIVE};

#[test]
fn a_bad_part_is_named_with_its_fault() {
    let (server, png, file) = (serve(OMNI, "-c 200"), read("gemma3", "image.png"), path("gemma3/image.png"));
    for (part, words) in [
        (image(b"plain words"), "as an image; give JPEG"),
        (image(&wav(100)), "as an image; give JPEG"),
        (audio(&png), "as audio; give WAV"),
        (image(&png[..png.len() / 2]), "truncated or damaged"),
        (image(&bmp_header(30_000, 30_000)), "30000x30000 pixels"),
        (audio(&wav(10)), "too short"),
        (audio(&wav(8100)), "limit of 8 seconds"),
        (linked("data:image/png;base64,"), "data: URL is not valid"),
        (linked("data:image/png;base64,#!"), "data: URL is not valid"),
        (linked(&file), "paths are never read"),
        (linked(&format!("file://{file}")), "paths are never read"),
        (json!({"type": "image_url", "image_url": {}}), "no image_url.url"),
        (json!({"type": "input_audio", "input_audio": {"format": "wav"}}), "no input_audio.data"),
        (json!({"type": "image"}), "use text, image_url or input_audio"),
    ] {
        let first = json!({"role": "user", "content": [image(&bmp(9, 1))]});
        let request = chat(json!([first, {"role": "user", "content": [text("A"), text("B"), part]}]));
        let error = server.post(CHAT, &request).refused(400, &["messages[1].content[2]: ", words]);
        assert_eq!(error["param"], "messages[1].content[2]");
    }
    assert_eq!(server.metric(ENCODED), 0);
    assert_eq!(server.ask(&[image(&png)]).logprobs.len(), 3);
}

#[test]
fn decoding_stops_at_the_file_that_overflows_the_context() {
    let (server, clip) = (serve(OMNI, "-c 100"), audio(&wav(1600)));
    let parts = [clip.clone(), clip.clone(), clip.clone(), image(b"never decoded")];
    let error = server.post(CHAT, &asking(&parts)).refused(400, &["content[2]", "120 tokens", "holds 100"]);
    assert_eq!((&error["n_prompt_tokens"], &error["n_ctx"]), (&json!(120), &json!(100)));
    let long = [clip.clone(), clip, text(&"word ".repeat(30))];
    assert_eq!(server.post(CHAT, &asking(&long)).refused(400, &[])["type"], "exceed_context_size_error");
    server.post(CHAT, &asking(&vec![image(&bmp(1, 1)); 257])).refused(400, &["more than 256 images"]);
}

#[test]
fn a_model_that_lacks_the_modality_says_so() {
    let (picture, clip) = (asking(&[image(&bmp(9, 1))]), asking(&[audio(&wav(100))]));
    let server = serve("gemma3", "--no-mmproj");
    server.post(CHAT, &picture).refused(400, &["messages[0].content[0]", "image input is not supported", "--mmproj"]);
    server.post(CHAT, &clip).refused(400, &["audio input is not supported", "--mmproj"]);
    serve("gemma3", "").post(CHAT, &clip).refused(400, &["messages[0].content[0]", "no audio encoder"]);
}

#[test]
fn raw_prompts_need_a_marker_for_each_file_and_embeddings_take_none() {
    let server = serve("qwen2vl", "--embeddings");
    let marked = |text: &str, file: &[u8]| json!({"prompt_string": text, "multimodal_data": [base64(file)]});
    let complete = |prompt| server.post(NATIVE, &with(&asking(&[]), json!({"prompt": prompt})));
    complete(marked("Hi", &bmp(9, 1))).refused(400, &["prompt: ", "1 files and 0 markers"]);
    complete(json!(["Hi", marked("<__media__>", b"words")])).refused(400, &["prompt[1].multimodal_data[0]"]);
    for route in ["/v1/embeddings", "/embeddings", "/tokenize"] {
        let request = json!({"content": marked("<__media__>", &bmp(9, 1))});
        server.post(route, &request).refused(400, &["takes no images or audio"]);
    }
}
