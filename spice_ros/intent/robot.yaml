# The episodes of the `robot` domain. Model-written and model-labelled. docs/intent.md gives the
# syntax. After a change, run scripts/train_robot_domain.sh.
#
# GotoLocation, PickupObject and PutObject have the names and roles that they have in `alfred`.

episodes:
  - frame: BringObject(object=gloves, destination=desk)
    steps: [GotoLocation(location=gloves), PickupObject(object=gloves), GotoLocation(location=desk)]
    said:
      - <ask> (bring|get|fetch) (me|us) [object <thing>]
      - <ask> (bring|get|fetch|grab) me [object <thing>]
      - <ask> (hand|pass|give) (me|us) [object <thing>]
      - <ask> (bring|fetch|get|retrieve) [object <thing>]
      - <ask> get [object <determined>]
      - <ask> (bring|fetch|get|retrieve|grab|collect) [object <thing>] for (me|us)
      - <ask> (bring|carry|wheel|push|roll) [object <item>] (here|over|round|along|over here|back here|in here|to me|to us|back to me|over to me)
      - <ask> bring (over|back|me back|me over|along) [object <thing>]
      - <ask> (give|hand|pass) [object <item>] (to me|to us|over|here|back to me)
      - <ask> (pass|hand over) [object <thing>]
      - <ask> (go|go and|run and|nip out and|pop out and|come and|go) (get|fetch|bring|grab) (me|us||) [object <thing>]
      - <ask> (bring|get|fetch|grab) (me|us|me) [object <item>] <from> [source <source>]
      - <ask> (go|go and||) (bring|get|fetch|retrieve|collect) [object <item>] <from> [source <source>] (for me||)
      - <ask> (go|head|run|drive|pop) (to|over to|into) [source <room>] (,|) and (bring|get|fetch|grab) (me|us|back|) [object <item>]
      - <ask> (find|get|grab|fetch|pick up) [object <thing>] and (bring|give|hand) (it|them) (to me|here|over|back|back here)
      - <ask> (find|get|grab|fetch|pick up) [object <item>] and (bring|take|carry) (it|them) to [destination <goal>]
      - <ask> (bring|take|carry|deliver) [object <item>] to [destination <goal>]
      - <ask> take [object (<item>|<item>|it|this|these|them)] to [destination <goal>]
      - <ask> (bring|take|carry|deliver|run|wheel|push|get|return|send|transport) [object <thing>] <to> [destination <goal>]
      - <ask> (bring|take|carry|deliver|move) [object <item>] <from> [source <source>] to [destination <goal>]
      - <ask> move [object <item>] (to|over to|back to) [destination <place>]
      - <ask> drop [object <item>] off (at|in|with) [destination <goal>]
      - <ask> drop off [object <item>] (at|in|with) [destination <goal>]
      - <ask> (bring|get|fetch|take) [destination <person>] [object <determined>]
      - <ask> (get|fetch|bring) [object <item>] for [destination <person>]
      - (can|could|may) (i|we) (please|) (have|get) [object <thing>]
      - (i need|we need|i want|i'd like|i would like) [object <determined>] (brought here|brought to me|over here|in here|please|, please)
      - (i need|we need|i want|i'd like) [object <item>] (brought|taken|delivered|moved) to [destination <goal>]
      - (i need|i want|i could use|we need) [object <item>] , <ask> (bring|get|fetch) (it|them) (for me|here|)
      - <mind> (bringing|getting|fetching|grabbing|passing|handing) (me|me|us|) [object <thing>]
      - <mind> (bringing|taking|carrying|delivering) [object <item>] <to> [destination <goal>]

  - frame: GiveObject(object=keys, recipient=anna)
    steps: [GotoLocation(location=keys), PickupObject(object=keys), GotoLocation(location=anna), HandOver]
    said:
      - <ask> (give|hand|pass) [object <item>] to [recipient <person>]
      - <ask> (give|hand|pass|offer|lend) [object <thing>] (to|over to|back to|on to) [recipient <person>]
      - <ask> (give|hand|pass|offer) [recipient <person>] [object <determined>]
      - <ask> (give|hand) [recipient <person>] [object <determined>] (back||)
      - <ask> (hand over|give back) [object <item>] to [recipient <person>]
      - <ask> (find|get|grab|take|pick up) [object <item>] and (give|hand|pass) (it|them) to [recipient <person>]
      - <mind> (giving|handing|passing) [object <item>] to [recipient <person>]

  - frame: PutObject(object=mug, receptacle=shelf)
    steps: [PickupObject(object=mug), GotoLocation(location=shelf), "PutObject(object=mug, receptacle=shelf)"]
    said:
      - <ask> (put|place) [object <item>] <on> [receptacle <place>]
      - put [object <thing>] (on|in) [receptacle <place>]
      - <ask> put [object <determined>] (in|on) [receptacle (<place>|<noun> <label>)]
      - <ask> put [object <item>] (back|down|away|back up) <on> [receptacle <place>]
      - <ask> (put|set|leave|stick|drop|store|stow|pop|lay|hang|stack|throw|toss|load|chuck|dump|rest|slide) [object <item>] <on> [receptacle <place>]
      - <ask> (set|lay|place) [object <item>] (down|back|) <on> [receptacle <place>]
      - <ask> move [object <item>] (onto|into|under|next to) [receptacle <place>]
      - <ask> (put|place) [object <item>] <from> [source <source>] <on> [receptacle <place>]
      - <ask> (take|get|grab|pick up) [object <thing>] (,|) and (put|place|set|leave) (it|them) <on> [receptacle <place>]
      - <ask> (take|get|grab) [object <item>] <from> [source <source>] and (put|place) (it|them) <on> [receptacle <place>]
      - <ask> (put|set) [object <item>] (down|away|back)
      - <ask> put (down|away|back) [object <item>]
      - <ask> put [object <item>] back where (it belongs|they belong|it goes|it was)
      - <mind> (putting|placing|leaving|setting) [object <item>] (back||) <on> [receptacle <place>]

  - frame: PickupObject(object=mug)
    steps: [GotoLocation(location=mug), PickupObject(object=mug)]
    said:
      - <ask> (pick up|pick up|grab|lift|lift up|take|hold) [object <thing>]
      - <ask> (pick|lift) [object <item>] up
      - <ask> (pick up|grab|take|remove) [object <item>] <from> [source <source>]
      - <mind> (picking up|lifting|holding) [object <thing>]

  - frame: GotoLocation(location=kitchen)
    steps: [GotoLocation(location=kitchen)]
    said:
      - <ask> go to [location <goal>]
      - go to [location <goal>]
      - <ask> (go|head|drive|move|navigate|walk|roll|proceed|return|come|run|move|scoot|travel|hurry) <to> [location <goal>]
      - <ask> (go|head|drive|move|get) (over|back|on over|straight|off|down|up|along) to [location <goal>]
      - <ask> (go|move|drive|head|turn|walk) (towards|toward|into|inside|next to|closer to|near) [location <place>]
      - <ask> (make your way|get yourself|take yourself|find your way) (over|back||) to [location <place>]
      - <ask> (go and|go|) (wait|stand|park|park yourself|meet me|wait for me) (in|at|by|outside|next to|near) [location <place>]
      - <ask> (head for|approach|enter|visit|go visit|go and see|go see) [location <goal>]
      - (off you go|off|back) to [location <place>] (please|now|with you)
      - (i need|i want|we need) you (in|at|over at) [location <place>]
      - <mind> (going|heading|driving|moving|coming) <to> [location <goal>]

  - frame: GuidePerson(location=kitchen)
    steps: [Announce, GotoLocation(location=kitchen)]
    said:
      - <ask> take (me|us) to [location <goal>]
      - take me to [location <goal>]
      - <ask> (take|lead|guide|walk|escort|bring|show|get|direct|accompany) (me|us) <to> [location <goal>]
      - <ask> (show me the way|show us the way|lead the way|help me get|help us get|help me find my way|walk with me) to [location <goal>]
      - <ask> (show|guide) (me|us) how to get to [location <goal>]
      - <ask> (take|lead|guide|bring) (me|us) to where [location <item>] (is|are)
      - <ask> (lead|guide|escort|walk|show|accompany) [person <person>] <to> [location <place>]
      - <ask> show [person <person>] the way to [location <place>]
      - (i need|i want|i'd like) to (go|get) to [location <place>] , <ask> (take|lead|guide) me there
      - <mind> (taking|leading|guiding|showing|walking) (me|us) <to> [location <goal>]

  - frame: FindObject(object=keys)
    steps: [GotoLocation(location=keys), PointAt(object=keys)]
    said:
      - <ask> find (me||) [object <thing>]
      - <ask> (find|locate|look for|search for|track down|look around for|hunt for|have a look for) [object (<thing>|<thing>|<person>)]
      - <ask> (go|go and|try to|try and|help me|help me to|help us|see if you can) (find|look for|locate) [object (<thing>|<person>)]
      - <ask> show (me|us) [object (<thing>|<place>)]
      - <ask> show (me|us) where [object (<item>|<place>|<person>)] (is|are|is kept|are kept)
      - <ask> (point to|point at|point out|point me to) [object <thing>]
      - <mind> (finding|looking for|showing me|helping me find|locating) [object <thing>]

  - frame: FollowPerson
    steps: [TrackPerson]
    said:
      - <ask> follow (me|us)
      - <ask> (follow|come with) me
      - <ask> (come with|come along with|walk with|stay with|stick with|keep up with|stay close to|stay behind|tag along with) (me|us)
      - <ask> (come along|come this way|follow along|keep following me|start following me|follow behind me|follow me this way|follow me around)
      - <ask> (follow|follow|go with|go after|stay with|keep following) [person <person>]
      - <ask> (follow|come with) (me|us) <to> [location <place>]
      - <ask> follow [person <person>] <to> [location <place>]
      - <mind> (following|coming with) (me|us)

  - frame: ComeHere
    steps: [ApproachSpeaker]
    said:
      - <ask> come (here|over here|to me|back here|closer|over to me|back to me|in here)
      - <ask> (get over here|come here|come over)
      - <mind> coming (here|over here|closer)

  - frame: Stop
    steps: [Halt]
    said:
      - stop
      - <ask> stop
      - <ask> stop (there|here|now|moving)
      - stop (,|) stop (stop|)
      - <ask> stop (moving|there|right there|here|driving|following me|following|that|it|where you are|what you're doing|what you are doing|the robot|immediately)
      - <ask> (halt|freeze|stand still|stay still|hold still|hold it right there|emergency stop|abort|come to a stop)
      - <ask> (stay|wait) (here|there|right there|right here|where you are)
      - (don't move|do not move|stay put|don't go any further|don't come any closer|quit following me)
      - (whoa|no|wait|no no|careful|that's far enough) (,|) stop
      - <mind> (stopping|stopping there|staying here|waiting here)

# Not idioms such as "go to sleep": masked, they equal requests. They are rejected as unlinked.
non_requests:
  - <subject> <did> <item> (<to>|<on>|<from>) <place>
  - <subject> (brought|gave|handed|got|showed|passed|found) (me|us|him|her|<person>) <determined>
  - <subject> (took|led|walked|followed|brought) (me|us|him|her) (to <place>|to <place>|)
  - <subject> (went|came|walked|drove|moved|goes|stopped) (<to> <place>|<to> <place>|here|)
  - <subject> <modal> <act>
  - <subject> <modal> <act>
  - (i|we|they) (always|usually|never|often|sometimes|just|normally|) <act>
  - (i'll|we'll|he'll|she'll|they'll|i'm going to|i'm gonna|let me|let's|i'd better|time to) <act>
  - (i|we) (need to|have to|want to|should|must|can't|forgot to|used to|tried to|got to) <act>
  - (don't|do not|never|please don't|no need to|you don't have to|you can't|you shouldn't|try not to|better not|don't ever) <act>
  - (don't|do not|never|please don't|you mustn't|you needn't|can you not|could you not|i don't want you to) <act>
  - (don't|do not|never|please don't|no need to) (stop|follow me|come here|wait here)
  - (did|didn't|do|does|why did|when did|how did|why would|where did|how do|why do) (you|they|he|she|we|<person>) <act>
  - (can|should|shall|could|may|must|do|how do|where do|where can|where should|how can) (i|we) <own_act>
  - (can|will|could|would|should) (he|she|they|<person>|it|robots) <act>
  - (who|who can|who will|who'll|who wants to|who told you to|is it safe to|is it okay to|how long does it take to) <act>
  - <subject> (said|told me to|asked me to|told him to|asked her to|wants me to|said to|yelled|was like|says) (,|) <act>
  - (tell|ask|remind|get) (him|her|them|<person>) to <act>
  - remind me to <act>
  - (would you like|do you want|do you have|are you going|did you manage|do you need) to <own_act>
  - (are you|were you|is he|why are you) (following me|coming with me|coming here|stopping|going to <place>|bringing <item>)
  - (taking|bringing|putting|moving|finding) <item> (to <place>|) (is|was|takes|would be) (_|my _|_ _|too _)
  - (he|she|they|i|<name>) _ , <act>
  - (if|if|when|as|while) you <own_act>
  - (if|when) you <act>
  - (can|could|will|would|did|does) <name> <act>
  - (can|could|will|would) (<name>|the _|somebody) <own_act>
  - (_|_ _|the _|most _|some _|my _) (<act>|<act>|_ <item>)
  - (_|the _|he|she) (said|says|told me|asked) , <act>
  - (i'd like|i want|i need|i'd love) (that|it|this|them|those|one) (too|||as well)
  - (if|when|whenever|once|unless|before|after) (you|i|we|they) <act> (, <comment>|)
  - (it's hard|it's easy|it was nice|it takes ages|it's my job|i'd hate|i love|they refused) to <act>
  - (thanks|thank you|sorry) for (bringing me|getting|finding|taking|showing me|fetching|following) <item>
  - <subject> (is|was|are|am|keeps) (bringing|taking|putting|giving|going to|looking for|following|moving) <item> (<to> <place>|)
  - <thing> (is|are|was|were|goes|go|belongs|belong|stays|lives) (<on>|<to>) <place>
  - (where is|where are|where's|what's in|what is on|who has|who is in|what color is|how many|is there|have you seen|do you have|do we have) <item>
  - (can you tell me|tell me|do you know|do you remember|remind me|i wonder|could you tell me) (where <item> (is|are)|what's in <place>|about <item>|who has <item>)
  - (this is|that's|here's|there's|here is|these are|we're in|welcome to|i like|i lost|i can't find|forget|look at|mind|watch out for) (<item>|<place>)
  - <ask> (clean|wash|heat|open|close|slice|cool|turn on|turn off|fix|paint|call|check|fill|empty|read|order|buy|count|describe|see|hear|lock|charge) <item>
  - (<item>|<place>|<person>|<on> <place>|<to> <place>|the one <on> <place>)
  - (give it|give that) (a try|a go|a rest|a shot|time|up|some thought|a minute)
  - (take it|take that) (easy|from me|or leave it|back|seriously|personally|slow|as a compliment)
  - (take care of|take a look at) <item>
  - (get it|got it|get over it|get this|get out of here|get on with it|get used to it|get back to me|get that|hold that thought|hold on|hang on|pass it on)
  - (put it this way|put it that way|put it like this|put simply|bring it on|bring it up|leave it|leave it to me|leave it at that|drop it|move it|find out)
  - (go on|go ahead|go figure|go for it|come on|come again|come to think of it|here you go|there you go|way to go|wait|wait a minute|wait what|go|come)
  - (stop by|stop in|stop over) (anytime|tomorrow|later|sometime|for lunch)
  - stop (worrying|kidding|complaining|teasing me|being silly|laughing|saying that|smoking|talking|me if you've heard this)
  - (the bus stop|next stop|full stop|non stop|last stop|it won't stop|i can't stop|the rain will stop|the stop button|a stop sign|it has to stop|make it stop)
  - (do you follow|do you follow me|you follow me|i don't follow|follow up|follow me on twitter|follow me on instagram|follow your heart|follow the instructions|bear with me|are you with me)
  - (yes|no|okay|thanks|thank you|hello|please|now|right|sorry|undo that|never mind|good|robot|quickly|for me|here|there)

function_words: >-
  the a an some my your our his her their its this that these those it them one ones another other
  both all of 's in on at by with near next under behind beside which who is are was were be been
  not don't didn't can't i we you he she they him if when because but or what how why about
  dr mr mrs ms said says say told tell asked ask never always usually often sometimes may might must
  i'll we'll he'll she'll they'll let let's did does had has won't wouldn't shouldn't cannot

phrases:
  before:
    - ""
    - ""
    - ""
    - ""
    - ""
    - ""
    - ""
    - ""
    - (okay|ok|now|so|right|alright|all right|and|then|next|well|oh|um|uh|and then|okay now|and now|yeah|great|good) (,|)
    - (hey|hi|hello|okay|) (robot|robot|buddy|spice|) ,
    - (excuse me|sorry|actually|first|also|listen|quick|quickly|thanks|by the way|after that|one more thing|no) ,
    - (_|_|_|hey _|okay _|come on|hold on|hurry|hurry up|all right _) ,
    - (i'm _|i'm _ _|i _ _|it's _|we're _ _|i can't _|i'm _ for _|we _ _ _) , (so||)
    - (it's|i'm|we're|she's|he's|the _ is|my _ is|that's|this is) (_|_ _|_ to _|too _|not _|_ in here|_ the _) ,
    - (okay|right|all right|now|so) (,|, now|now)
    - (when you get a chance|when you have a moment|if you can|if you don't mind|when you're done|when you're free|if you have time|do me a favor|whenever you're ready) ,
  after:
    - ""
    - ""
    - ""
    - ""
    - ""
    - ""
    - ""
    - ""
    - (,|) please
    - (, _|, _|please , _)
    - (,|) (now|right now|for me|for us|quickly|right away|again|first|too|then|as well|straight away|at once|carefully|slowly|real quick|asap|next|instead|for a moment|for a second|for a bit|for a minute|for a while|in a minute|in _ minutes) (please||)
    - ", (thanks|thank you|robot|would you|will you|could you|can you|okay|cheers|if you can|if you would|when you can|if you don't mind|when you get a chance|as soon as you can|when you have a minute)"
  ask:
    - ""
    - ""
    - ""
    - ""
    - ""
    - please
    - (can|could|would|will) you (please|||just|possibly|kindly|maybe|quickly|um|, uh ,)
    - (can|could|would|will) you
    - (i need you to|i want you to|i'd like you to|i would like you to|we need you to|i'm going to need you to|you need to|you can|you should)
    - (just|kindly|go ahead and|be a dear and|do me a favor and|do me a favour and|please can you|please could you|why don't you|how about you|hurry up and|make sure you)
    - (would you be able to|do you think you could|i wonder if you could|i was wondering if you could|any chance you could|it would be great if you could|would you be so kind as to|are you able to)
  mind: [would you mind, do you mind, mind, how about]
  to: [to, to, to, over to, back to, down to, up to, into, out to, across to]
  on: [on, in, on, in, into, onto, inside, under, on top of, next to, by, beside, near, behind, at, in front of, underneath]
  from: [from, from, from, off, out of, off of, from under, from inside]

  # Content words are masked, so these vary the shape of a phrase. Some are verbs elsewhere.
  noun: [mug, gloves, keys, towel, stapler, cart, wrench, laptop, tape, charger, <compound>, <compound>]
  compound:
    - (coffee|paper|oxygen|tool|tape) (cup|tank|box|measure)
    - first aid kit
    - (hand|back|drop|stop|head|lift|push|help) (gel|door|cloth|sign)
    - blood pressure cuff
    - (box|bottle|roll|pair|set|stack|bag|cup) of (water|tape|scissors|paper towels)
    - (hand|drop|stop|back|lead|push|emergency|guide|head|second|first|robot|help|wheel|store) (towel|cloth|kit)
    - (music|hard|toilet|lamp|visitor|floor|patient|chess) (stand|drive|roll|pass|lift|set|guide|stick|point)
  adjective: [red, blue, big, small, clean, empty, spare, dark green, top, second, first, other, back, right, left, good]
  label: [4, 12, b, 12b, 3 a, a, one, two, three oh two, twenty one, number 7, two oh one, a 4]
  name: [anna, tom, priya, sam jones, (dr|mr|mrs|ms) (osei|lee), nurse kim, grandma]
  person: [<name>, <name>, <name>, <name>, the (nurse|visitor|doctor|new guy), my (mother|colleague), (him|her), the (patient|man) in <room>]
  determined:
    - the <noun>
    - the (<noun>|<noun>|<noun>|<noun>|, (uh|um) , (the|) <noun>)
    - the <noun>
    - the <adjective> <noun>
    - (my|our|your|his|her|that|those|this|these|a|an|some|another|all the|both|one of the|a couple of) (<adjective>||) <noun>
  item:
    - <determined>
    - <determined>
    - <determined>
    - <determined>
    - <name>'s (<adjective>||) <noun>
    - (the nurse's <noun>|the <adjective> one|two <noun>|<noun>)
    - <noun> <label>
    - (it|them|it|that|this|those|that one)
  thing:
    - <item>
    - <item>
    - <item>
    - <item>
    - <determined> (in|on|in|on|by|near|under|next to|behind|that's in|that is on|that are in|which is on) <place>
  room:
    - the (kitchen|lab|lobby|supply room|break room|loading dock|front desk|back office|store room|waiting area|first floor|charging station|nurses' station|lift)
    - the (kitchen|garage|ward|living room)
    - (room|bay|bed|aisle|exam room) <label>
    - (<name>'s|my|the manager's) (office|room|desk)
    - (reception|radiology|shipping)
  place:
    - <room>
    - <room>
    - <room>
    - the (shelf|table|sink|kitchen counter|bin|<noun>)
    - the <adjective> (shelf|drawer|cart)
    - (shelf|bin|locker) <label>
    - the (<adjective>|) (shelf|table|drawer) (in|of|by|in) <room>
  source: [<place>, <place>, <place>, <place>, <place>, <name>]
  goal: [<place>, <place>, <place>, <place>, <person>, <determined>]

  subject: [i, he, she, we, they, <name>, <name>, somebody, my (brother|boss), the (nurse|driver|robot), nobody]
  did: [brought, took, put, gave, left, moved, carried, found, placed, got, delivered, handed, set, fetched, just put, already put, have put]
  modal: [will, can, could, would, might, should, is going to, wants to, has to, didn't, never, used to, won't, promised to, tried to]
  comment: [it gets busy, let me know, you'll see it, be careful, it beeps, i'll be happy]
  act: [<own_act>, <own_act>, <own_act>, (bring|get|give|hand|show|fetch) (me|us) <item>, (take|lead) me to <place>, (follow me|come with me|come here|get <item>)]
  own_act:
    - (bring|take|carry|move) <item> to <goal>
    - (give|hand) <item> to <person>
    - (put|leave|place) <item> <on> <place>
    - (go|head|drive|come|get) <to> <place>
    - (find|look for|pick up|grab|fetch|bring|take) <item>
    - (stop|stop here|wait here|follow <person>)
