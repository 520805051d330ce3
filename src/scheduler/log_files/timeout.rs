//! Gives up waiting for work that may hang, as a read from a lost NFS server does.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

/// Leaves the work to itself if it takes longer than `timeout`.
pub fn within<T: Send + 'static>(timeout: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    Timeout::new().ask((), timeout, work)
}

/// Has at most one thread at a time, however long that is stuck.
pub struct Timeout<Question, Answer> {
    unanswered: Option<(Question, Receiver<Answer>)>,
}

impl<Question: PartialEq, Answer: Send + 'static> Timeout<Question, Answer> {
    pub fn new() -> Self {
        Self { unanswered: None }
    }

    /// A late answer serves when the same question is asked again, so that slow work still gets done.
    pub fn ask(
        &mut self,
        question: Question,
        timeout: Duration,
        work: impl FnOnce() -> Answer + Send + 'static,
    ) -> Option<Answer> {
        if let Some((asked, receiver)) = self.unanswered.take() {
            let is_the_same = asked == question;
            let answer = self.wait(asked, receiver, timeout)?;
            if is_the_same {
                return Some(answer);
            }
        }
        let (sender, receiver) = channel();
        std::thread::Builder::new().spawn(move || sender.send(work()).ok()).ok()?;
        self.wait(question, receiver, timeout)
    }

    fn wait(&mut self, question: Question, receiver: Receiver<Answer>, timeout: Duration) -> Option<Answer> {
        let answer = receiver.recv_timeout(timeout);
        if matches!(answer, Err(RecvTimeoutError::Timeout)) {
            self.unanswered = Some((question, receiver));
        }
        answer.ok()
    }
}
