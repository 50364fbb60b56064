include!("scale.in");

fn run(stream: &Stream, x: &Buffer<f32>, y: &mut Buffer<f32>) -> Result<()> {
    stream.launch(&PROGRAM, scale(), Grid::auto(), (x, y))
}
