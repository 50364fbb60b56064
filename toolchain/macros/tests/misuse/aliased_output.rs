include!("scale.in");

fn run(stream: &Stream, mut y: Buffer<f32>) -> Result<()> {
    stream.launch(&PROGRAM, scale(), Grid::auto(), (2.0, &y, &mut y))
}
