"""What Zhao et al. (arXiv 2508.01191) report, by the name of the lab's condition."""

SOURCE = "Zhao et al., arXiv 2508.01191"

REPORTED = {
    "in distribution": "100%",
    "unseen composition": "0.01%",
    "unseen transformation": "0%",
    "3 letters": "0%, BLEU ~0.6",
    "5 letters": "0%, BLEU ~0.6",
    "10% insertion": "hurts",
    "10% deletion": "hurts least",
    "10% modification": "hurts",
    "10% hybrid": "hurts",
}
