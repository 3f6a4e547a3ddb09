// What workers.py does.
use std::io::{ErrorKind, Read, Result, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

#[derive(Default)]
struct Answers {
    total: u32,
    order: String,
}

fn serve(mut connection: TcpStream) -> Result<()> {
    let mut question = [0];
    while connection.read(&mut question)? == 1 {
        connection.write_all(&[2 * question[0]])?;
    }
    Ok(())
}

fn work(worker: u8, server: SocketAddr, answers: &Mutex<Answers>) -> Result<()> {
    let mut connection = TcpStream::connect(server)?;
    for turn in 0..5 {
        thread::park_timeout(Duration::from_millis(2));
        connection.write_all(&[10 * worker + turn])?;
        let mut answer = [0];
        connection.read_exact(&mut answer)?;
        let mut answers = answers.lock().unwrap();
        answers.total += u32::from(answer[0]);
        answers.order += &worker.to_string();
    }
    Ok(())
}

fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let server = listener.local_addr()?;
    let answers = &Mutex::new(Answers::default());
    thread::scope(|scope| {
        for worker in 0..3 {
            scope.spawn(move || work(worker, server, answers).unwrap());
            let (connection, _) = listener.accept().unwrap();
            scope.spawn(move || serve(connection).unwrap());
        }
    });
    let answers = answers.lock().unwrap();
    println!("total {}", answers.total);

    let mut unanswered = TcpStream::connect(server)?;
    unanswered.set_read_timeout(Some(Duration::from_millis(20)))?;
    if unanswered.read(&mut [0]).unwrap_err().kind() == ErrorKind::WouldBlock {
        println!("timed out");
    }
    println!("order {}", answers.order);
    Ok(())
}
