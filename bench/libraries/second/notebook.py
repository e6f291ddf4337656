"""A notebook whose cells look at an image dataset of Hugging Face's, and then train on it."""

import nbclient
from nbformat.v4 import new_code_cell, new_notebook

CELLS = [
    "import datasets, torch; from torchvision import transforms as T",
    "images = datasets.load_dataset('imagefolder', data_dir='/data/images/train', split='train')",
    "resize = T.Compose([T.Resize((112, 112)), T.ToTensor()])",
    "images.set_transform(lambda rows: {'pixels': [resize(image) for image in rows['image']]})",
    "loader = torch.utils.data.DataLoader(images, batch_size=16, shuffle=True, num_workers=2)",
    "next(iter(loader))['pixels'].shape",
    "for epoch in range(2):\n    for batch in loader: batch['pixels'].mean()",
]
nbclient.NotebookClient(new_notebook(cells=[new_code_cell(cell) for cell in CELLS]), kernel_name="python3").execute()
