include!("scale.in");

fn run(stream: &Stream, x: &[f32], y: &mut Buffer<f32>) -> Result<()> {
    stream.launch(&PROGRAM, scale(), Grid::auto(), (2.0, x, y))
}
