//! Writes a model in OpenVINO's IR: XML for the layers, whose constants point into one buffer.

use std::cell::RefCell;
use std::fmt::Write;

use crate::weights::{Element, Region, Weights};

/// What a layer makes.
#[derive(Clone, Copy, Debug)]
pub struct Port {
    layer: usize,
    index: usize,
}

/// A type of layer, and the opset whose version of it is meant.
#[derive(Clone, Copy)]
pub struct Kind(pub &'static str, pub u8);

/// Adds a layer for each call. It works through `&self`, so that calls can nest.
#[derive(Default)]
pub struct Net {
    pub weights: RefCell<Weights>,
    layers: RefCell<Vec<String>>,
    edges: RefCell<String>,
}

impl Net {
    /// `data` is its attributes, as XML.
    pub fn layer(&self, kind: Kind, data: &str, inputs: &[Port]) -> Port {
        self.push(kind, data, inputs, &outputs(inputs.len(), 1))
    }

    /// A layer of the first opset, without attributes.
    pub fn op(&self, name: &'static str, inputs: &[Port]) -> Port {
        self.layer(Kind(name, 1), "", inputs)
    }

    /// A dimension of zero may be any size.
    pub fn parameter(&self, element: Element, shape: &[usize]) -> Port {
        let data = format!(r#"element_type="{element}" shape="{}""#, open_shape(shape));
        self.layer(Kind("Parameter", 1), &data, &[])
    }

    pub fn result(&self, x: Port) {
        self.push(Kind("Result", 1), "", &[x], "");
    }

    pub fn constant(&self, Region { element, offset, len }: Region, shape: &[usize]) -> Port {
        let shape = Vec::from_iter(shape.iter().map(usize::to_string)).join(",");
        let data = format!(r#"element_type="{element}" shape="{shape}" offset="{offset}" size="{len}""#);
        self.layer(Kind("Const", 1), &data, &[])
    }

    pub fn floats(&self, values: &[f32], shape: &[usize]) -> Port {
        let region = self.weights.borrow_mut().small(Element::F32, bytemuck::cast_slice(values));
        self.constant(region, shape)
    }

    pub fn scalar(&self, value: f32) -> Port {
        self.floats(&[value], &[])
    }

    pub fn integers(&self, values: &[i32]) -> Port {
        let region = self.weights.borrow_mut().small(Element::I32, bytemuck::cast_slice(values));
        self.constant(region, &[values.len()])
    }

    pub fn integer(&self, value: usize) -> Port {
        let region = self.weights.borrow_mut().small(Element::I32, &(value as i32).to_ne_bytes());
        self.constant(region, &[])
    }

    pub fn convert(&self, x: Port, element: Element) -> Port {
        self.layer(Kind("Convert", 1), &format!(r#"destination_type="{element}""#), &[x])
    }

    /// The same for 16-bit weights, with the mark that keeps OpenVINO from storing the result.
    pub fn decompress(&self, x: Port) -> Port {
        let rest = outputs(1, 1) + r#"<rt_info><attribute name="decompression" version="0"/></rt_info>"#;
        self.push(Kind("Convert", 1), r#"destination_type="f32""#, &[x], &rest)
    }

    pub fn add(&self, a: Port, b: Port) -> Port {
        self.op("Add", &[a, b])
    }

    pub fn subtract(&self, a: Port, b: Port) -> Port {
        self.op("Subtract", &[a, b])
    }

    pub fn multiply(&self, a: Port, b: Port) -> Port {
        self.op("Multiply", &[a, b])
    }

    pub fn scale(&self, x: Port, factor: f32) -> Port {
        self.multiply(x, self.scalar(factor))
    }

    pub fn clamp(&self, x: Port, min: f32, max: f32) -> Port {
        self.layer(Kind("Clamp", 1), &format!(r#"min="{min}" max="{max}""#), &[x])
    }

    /// `x`, with `other` for NaN and for what is `limit` or more from zero.
    pub fn finite_or(&self, x: Port, limit: f32, other: f32) -> Port {
        // The CPU plugin's `Greater` holds for a NaN.
        self.op("Select", &[self.op("Less", &[self.op("Abs", &[x]), self.scalar(limit)]), x, self.scalar(other)])
    }

    pub fn matmul(&self, a: Port, b: Port, transposes_b: bool) -> Port {
        self.layer(Kind("MatMul", 1), &format!(r#"transpose_a="false" transpose_b="{transposes_b}""#), &[a, b])
    }

    /// `name` is such as `ReduceMean`.
    pub fn reduce(&self, name: &'static str, x: Port, axis: i32) -> Port {
        self.layer(Kind(name, 1), r#"keep_dims="true""#, &[x, self.integers(&[axis])])
    }

    /// The `count` highest values along an axis, in order, and their indices. Ties go to the lower index.
    pub fn top_k(&self, x: Port, count: usize, axis: usize) -> [Port; 2] {
        self.ranking(&format!(r#"axis="{axis}" mode="max" stable="true""#), x, self.integer(count))
    }

    /// A vector's values from the lowest up, and their indices. Ties fall anyhow: the CPU plugin's stable sort is quadratic.
    pub fn sort(&self, x: Port) -> [Port; 2] {
        self.ranking(r#"axis="0" mode="min" stable="false""#, x, self.gather(self.shape_of(x), self.integer(0), 0))
    }

    fn ranking(&self, data: &str, x: Port, count: Port) -> [Port; 2] {
        let data = format!(r#"{data} sort="value" index_element_type="i32""#);
        let values = self.push(Kind("TopK", 11), &data, &[x, count], &outputs(2, 2));
        [values, Port { index: values.index + 1, ..values }]
    }

    pub fn shape_of(&self, x: Port) -> Port {
        self.layer(Kind("ShapeOf", 3), r#"output_type="i32""#, &[x])
    }

    /// One dimension may be zero, and takes what the others leave.
    pub fn reshape(&self, x: Port, shape: &[usize]) -> Port {
        let shape = Vec::from_iter(shape.iter().map(|&len| if len == 0 { -1 } else { len as i32 }));
        self.reshape_to(x, self.integers(&shape))
    }

    pub fn reshape_to(&self, x: Port, shape: Port) -> Port {
        self.layer(Kind("Reshape", 1), r#"special_zero="false""#, &[x, shape])
    }

    pub fn transpose(&self, x: Port, order: &[i32]) -> Port {
        self.op("Transpose", &[x, self.integers(order)])
    }

    pub fn concat(&self, parts: &[Port], axis: i32) -> Port {
        self.layer(Kind("Concat", 1), &format!(r#"axis="{axis}""#), parts)
    }

    pub fn slice(&self, x: Port, axis: i32, indices: std::ops::Range<usize>) -> Port {
        let [start, end, step, axis] = [indices.start as i32, indices.end as i32, 1, axis].map(|n| self.integers(&[n]));
        self.layer(Kind("Slice", 8), "", &[x, start, end, step, axis])
    }

    pub fn gather(&self, x: Port, indices: Port, axis: usize) -> Port {
        self.layer(Kind("Gather", 8), r#"batch_dims="0""#, &[x, indices, self.integer(axis)])
    }

    /// A value that a request keeps from one run to the next. It starts empty along the dimension of `shape` that is
    /// zero, and becomes what `update` makes of it.
    pub fn variable(&self, shape: &[usize], update: impl FnOnce(Port) -> Port) -> Port {
        let id = format!(r#"variable_id="v{}""#, self.layers.borrow().len());
        let data = format!(r#"{id} variable_type="f32" variable_shape="{}""#, open_shape(shape));
        let updated = update(self.layer(Kind("ReadValue", 6), &data, &[self.floats(&[], shape)]));
        self.layer(Kind("Assign", 6), &id, &[updated]);
        updated
    }

    /// The XML, and the plan of its buffer.
    pub fn finish(self) -> (String, Weights) {
        let (layers, edges) = (self.layers.into_inner().concat(), self.edges.into_inner());
        let xml = format!(
            "<net name=\"chaski\" version=\"11\">\n<layers>\n{layers}</layers>\n<edges>\n{edges}</edges>\n</net>"
        );
        (xml, self.weights.into_inner())
    }

    fn push(&self, Kind(name, opset): Kind, data: &str, inputs: &[Port], rest: &str) -> Port {
        let (mut layers, mut edges) = (self.layers.borrow_mut(), self.edges.borrow_mut());
        let (id, mut ports) = (layers.len(), String::new());
        for (port, Port { layer, index }) in inputs.iter().enumerate() {
            _ = write!(ports, r#"<port id="{port}"/>"#);
            _ = writeln!(edges, r#"<edge from-layer="{layer}" from-port="{index}" to-layer="{id}" to-port="{port}"/>"#);
        }
        let head = format!(r#"<layer id="{id}" name="{name}{id}" type="{name}" version="opset{opset}">"#);
        layers.push(format!("{head}<data {data}/><input>{ports}</input>{rest}</layer>\n"));
        Port { layer: id, index: inputs.len() }
    }
}

/// Their ports are numbered on from the inputs'.
fn outputs(inputs: usize, count: usize) -> String {
    let ports = (inputs..inputs + count).map(|id| format!(r#"<port id="{id}" precision="UNSPECIFIED"/>"#));
    format!("<output>{}</output>", String::from_iter(ports))
}

fn open_shape(shape: &[usize]) -> String {
    Vec::from_iter(shape.iter().map(|&len| if len == 0 { "?".to_owned() } else { len.to_string() })).join(",")
}
