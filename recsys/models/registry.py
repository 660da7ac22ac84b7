"""The one list of models. Importing a class here makes it `recsys.NAME`, a `--model`, loadable and tested."""

from recsys.models.baseline import Baseline as Baseline
from recsys.models.factor.ffm import FFM as FFM
from recsys.models.factor.ffm import Poly2 as Poly2
from recsys.models.factor.fm import BPMF as BPMF
from recsys.models.factor.fm import FM as FM
from recsys.models.factor.fm import MF as MF
from recsys.models.neighbours.knn import ItemKNN as ItemKNN
from recsys.models.neighbours.knn import UserKNN as UserKNN
from recsys.models.products.model import NMF as NMF
from recsys.models.products.model import PMF as PMF
from recsys.models.ranking.bpr import BPR as BPR
from recsys.models.ranking.ease import EASE as EASE
from recsys.models.ranking.ials import IALS as IALS
from recsys.models.ranking.popular import Popular as Popular
from recsys.models.ranking.recommender.model import Recommender as Recommender
from recsys.models.slope_one import SlopeOne as SlopeOne
from recsys.models.tags.most_used import MostUsedTags as MostUsedTags
from recsys.models.tags.pitf import PITF as PITF
