"""List every reason for which an image can be rejected."""

from typing import NamedTuple


class Reason(NamedTuple):
    """Say what a reason for rejection means, and the setting that decides it."""

    meaning: str
    setting: str = ""  # The recipe's key that decides it, where one does.


REASONS = {
    # collect
    "no_label": Reason("The dataset gives it no label."),
    "no_date": Reason("The source gives no upload date."),
    "bad_date": Reason("Its date cannot be read."),
    "coarse_date": Reason("Its date is too coarse to tell its period.", "periods"),
    "outside_periods": Reason("Its date is in none of the periods.", "periods"),
    "unlisted_label": Reason("The recipe lists classes, and its label is not among them.", "classes"),
    "repeated": Reason("An earlier row has the same label and id."),
    "over_quota": Reason("Its class already has the most photos allowed for the year.", "source.per_year"),
    "over_owner_cap": Reason("Its owner already has the most photos allowed there.", "source.per_owner"),
    "wrong_year": Reason("A search for one year gave it, and it was uploaded in another."),
    "wrong_license": Reason("Its licence is not among those asked for.", "source.licenses"),
    "not_a_photo": Reason("The source marks it as a video, a drawing or a screenshot."),
    "unsafe": Reason("The source marks it as not safe, or not public."),
    "no_url": Reason("The source gives no URL for it in the size asked for."),
    "removed": Reason("It was taken out on request."),
    # download
    "gone": Reason("Its host answers 404 or 410."),
    "refused": Reason("Its host refuses it, with 403 or the like."),
    "placeholder": Reason("Its host serves a stand-in picture."),
    "opted_out": Reason("Its host forbids use for AI, with X-Robots-Tag."),
    "bad_url": Reason("Its URL is not plain http or https."),
    "too_many_redirects": Reason("Its redirects do not end."),
    "private_address": Reason("A stranger's URL leads to a private address.", "source.allow_private"),
    "changed": Reason("The file is not the one that was released.", "source.keep_changed"),
    "unreachable": Reason("Its host kept failing, and it was written off."),
    "missing_file": Reason("There is no file at its path."),
    "unreadable_file": Reason("The file could not be read."),
    "not_a_picture": Reason("It is empty, or in no format that vct107 reads."),
    "damaged": Reason("The picture does not decode to its end."),
    "too_many_bytes": Reason("The file is past the size limit.", "download.max_megabytes"),
    "too_many_pixels": Reason("The picture is past the pixel limit.", "download.max_megapixels"),
    # embed
    "bad_embedding": Reason("The model gave a vector that is zero or not finite.", "embed.precision"),
    # dedup
    "duplicate": Reason("It is a near copy of a kept photo of its class and year.", "dedup.threshold"),
    # cluster
    "few_owners": Reason("Too few owners took the photos of its cluster.", "cluster.min_owners"),
    # label
    "not_the_class": Reason("An annotator saw it and did not accept it."),
    "beyond_cut": Reason("It is farther from its cluster's centre than the annotator's cut."),
    "unlikely": Reason(
        "Nobody saw it, and the classifier doubts that it shows the class.", "label.suggestions"
    ),
    "voted_down": Reason("A blind vote went against it."),
    "flagged": Reason("Its cluster was flagged as unsafe, or as taken without consent."),
    "screened_out": Reason("Screening did not keep its class.", "label.keep_classes"),
    "several_labels": Reason("The same id, or the same file, stands under another label too."),
    # split
    "class_too_small": Reason("Its class falls short in some year.", "split.min_train_per_year"),
    "owner_in_test": Reason("Its owner has photos in the test set.", "split.owner_disjoint"),
    "near_test": Reason("It is a near copy of a test photo of its class.", "dedup.leak_threshold"),
    "unvoted": Reason("It belongs to the test set, and has not had its blind votes.", "label.agreement"),
    "former_test": Reason("It was released for testing, and the test set is full.", "split.test_per_year"),
    "struck": Reason("Someone struck it while browsing the dataset."),
    "new_label_dropped": Reason("It was given another label, and that class is not in the release."),
    "new_label_struck": Reason("It was given another label, and a reviewer struck it under that one."),
}
# These say that an image does not show its class, by people's verdicts.
JUDGED_WRONG = frozenset({"not_the_class", "beyond_cut", "voted_down"})
