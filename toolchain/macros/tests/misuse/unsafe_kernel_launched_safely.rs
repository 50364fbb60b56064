include!("scale.in");

#[kernel]
unsafe fn raw(y: Global<f32>) {
    y.write(0, 1.0);
}

fn run(stream: &Stream, y: &mut Buffer<f32>) -> Result<()> {
    stream.launch(&PROGRAM, raw(), Grid::auto(), (y,))
}
