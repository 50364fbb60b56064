include!("scale.in");

fn run(stream: &Stream, x: &Buffer<f32>, y: &Buffer<f32>) -> Result<()> {
    stream.launch(&PROGRAM, scale(), Grid::auto(), (2.0, x, y))
}
