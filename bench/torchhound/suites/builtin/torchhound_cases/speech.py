"""Speech recognition: Deep Speech 2, with bidirectional LSTMs and the CTC loss."""

from typing import Any

from .layers import module
from .steps import Task

_LETTERS = 29


def deepspeech2_task(torch: Any, large: bool, batch: int | None) -> Task:
    def forward(self: Any, spectrograms: Any) -> Any:
        frames = self.convolutions(spectrograms).flatten(1, 2).permute(2, 0, 1)
        return self.letters(self.recurrent(frames)[0])

    def loss(logits: Any, transcripts: Any) -> Any:
        frames, clips, _ = logits.shape
        lengths = (frames,) * clips, (transcripts.shape[1],) * clips
        return torch.nn.functional.ctc_loss(logits.log_softmax(-1), transcripts, *lengths)

    nn = torch.nn
    bands, frames, channels, width, depth, usual = (
        (160, 500, 32, 800, 5, 16) if large else (32, 64, 4, 64, 2, 2)
    )
    batch = batch or usual
    convolutions = nn.Sequential(
        *(nn.Conv2d(1, channels, (41, 11), (2, 2), (20, 5)), nn.BatchNorm2d(channels), nn.Hardtanh(0, 20)),
        *(
            nn.Conv2d(channels, channels, (21, 11), (2, 1), (10, 5)),
            nn.BatchNorm2d(channels),
            nn.Hardtanh(0, 20),
        ),
    )
    model = module(
        torch,
        forward,
        convolutions=convolutions,
        recurrent=nn.LSTM(channels * bands // 4, width, depth, bidirectional=True),
        letters=nn.Linear(2 * width, _LETTERS, bias=False),
    )
    transcripts = torch.randint(1, _LETTERS, (batch, frames // 8))
    return Task(model, (torch.randn(batch, 1, bands, frames),), loss, (transcripts,))
